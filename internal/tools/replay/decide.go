package replay

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/tools/replay/accesslog"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// A decider takes each request through two engines at the request's own time:
// one that enforces the policy, and one that refuses nothing and measures
// demand. Neither sends alerts.
type decider struct {
	now               atomic.Int64 // the store also reads the clock from its own goroutine
	store             *memstore.Store
	demand            *demand
	rules             *rules.Rules
	engine, unlimited *engine.Engine

	accounts           accounts
	request            engine.Request
	exchange, measured engine.Exchange
	forwarded          bool // whether the last request reached the API
}

func newDecider(p *policy.Policy, ipv6Prefix int) (d *decider, err error) {
	d = &decider{}
	d.store = memstore.New(
		memstore.WithClock(func() time.Time { return time.Unix(0, d.now.Load()) }),
		memstore.WithMaxCallers(math.MaxInt32),
	)
	d.demand = &demand{Store: d.store}
	// Entries come with their clients found, so the engines trust no proxy, and need give no hint of that.
	config := engine.Config{Store: d.store, Network: caller.Network{IPv6Prefix: ipv6Prefix}, Logger: slog.New(slog.DiscardHandler), Offline: true}
	if d.engine, err = engine.New(p, config); err == nil {
		d.rules, config.Store = d.engine.Rules(), d.demand
		d.unlimited, err = engine.New(p, config)
	}
	return d, err
}

func (d *decider) close() {
	d.engine.Close()
	d.unlimited.Close()
	d.store.Close()
}

// decide returns the request's exchange, which must be finished before the next call.
func (d *decider) decide(ctx context.Context, e *accesslog.Entry) *engine.Exchange {
	d.now.Store(e.Time)
	d.demand.now, d.demand.served = e.Time/int64(time.Microsecond), !d.turnedAway(e.Status)
	d.request = engine.Request{Method: e.Method, Host: e.Host, Path: e.Path, Query: e.Query, Header: &e.Request, Peer: e.Client}
	d.request.Account = d.accounts.of(e.Account, d.rules)
	d.request.Plan, d.request.KeyID = e.Plan, keyNamed(e.KeyID)
	d.run(ctx, d.unlimited, &d.measured, e)
	d.measured.Finish(ctx)
	d.run(ctx, d.engine, &d.exchange, e)
	return &d.exchange
}

// keyNamed returns the key that text is the id of, or zero.
func keyNamed(text string) caller.ID {
	if !strings.HasPrefix(text, "sha256:") {
		return caller.ID{}
	}
	ref, _ := caller.ParseRef(text)
	return ref.Key
}

func (d *decider) run(ctx context.Context, by *engine.Engine, x *engine.Exchange, e *accesslog.Entry) {
	describeBodies(&d.request, d.rules.Limits, e)
	by.Admit(ctx, &d.request, x)
	if d.forwarded = !x.Refused(); d.forwarded {
		reportCosts(x, by.Rules().Limits, e)
		x.Settle(ctx, e.Status, &e.Response)
	}
}

// turnedAway reports whether a logged status says that the API did not know the
// caller, or that a limiter in front of it refused them.
func (d *decider) turnedAway(status int) bool {
	if status/100 == 2 {
		return false
	}
	return status == http.StatusUnauthorized || status == http.StatusTooManyRequests || status == d.rules.Refusal.Status ||
		d.rules.Policy.Key.InvalidStatus.Has(status) ||
		status == http.StatusForbidden && slices.ContainsFunc(d.rules.Limits, func(l *rules.Limit) bool { return l.CountStatus.Has(status) })
}

// check fails if the decisions so far cannot be trusted.
func (d *decider) check() error {
	if d.store.Stats().Evictions > 0 {
		return errors.New("the log has more callers at once than the table can hold, so some were forgotten")
	}
	return nil
}
