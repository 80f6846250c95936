// Package engine enforces a policy. Every front end describes its request and
// takes it through the same steps:
//
//	e.Admit(ctx, &request, &x)
//	if !x.Refused() {
//		// ask the API
//		x.Settle(ctx, status, header)
//	}
//	reply := x.Render(header)
//	// send the response
//	x.Finish(ctx)
//
// What a policy means is in package rules. The time of a decision is the store's.
package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/alert"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/history"
	"github.com/cupo/cupo/internal/core/metering"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// Config is how a policy is deployed. Only Store is required.
type Config struct {
	Store   store.Store
	Network caller.Network
	// Identify, if set, takes the place of the policy's key.
	Identify func(*http.Request) (key, plan string)
	// GivesAccounts says that the application gives requests' accounts. AccountOf, if set, does so for the middleware.
	GivesAccounts bool
	AccountOf     func(*http.Request) *account.Account
	// Offline says that requests are a log's or an example's, and no client's. No account
	// source is then asked, its secret is not needed, and headers that name an account are believed.
	Offline bool
	// Refuse, if set, writes the middleware's refusals, whose fields are in w's header already.
	Refuse func(w http.ResponseWriter, r *http.Request, x *Exchange)
	Logger *slog.Logger
	// Accept, if set, can refuse a valid policy that the front end cannot enforce.
	Accept func(*policy.Policy) error
	// Hook is told of events, on the goroutine where they happen.
	Hook func(event.Event)
	// Alerts has the policy's alerts raised and sent. It is for live traffic only.
	Alerts bool
	// Timed is told how long a sample of HTTP decisions took, and how much of that in the store.
	Timed func(whole, inStore time.Duration)
	// History, unless it is zero, is for how long to keep it. Log, if set, is told of decisions.
	History time.Duration
	Log     *history.Log
	// Shadow makes every limit a shadow one.
	Shadow bool

	sender *alert.Sender // nil without Alerts
}

// PolicyOptions returns the options under which a policy is read and validated.
func (c *Config) PolicyOptions() []policy.Option {
	if c.Identify == nil {
		return nil
	}
	return []policy.Option{policy.WithIdentity()}
}

// An Engine enforces one policy at a time. It is safe for concurrent use.
type Engine struct {
	config    Config
	contract  atomic.Pointer[contract]
	reloading sync.Mutex
	proxyHint sync.Once
	accounts  *account.Directory
	history   *history.Book // nil unless it is kept
	bodies    metering.Room
	// termsGiven says that some request has come with a plan or quotas of its own.
	termsGiven atomic.Bool
	// Those who Wait queue by their name, and then by the caller whose slots they need.
	waiters, slotWaiters queues
}

// New returns an engine that enforces p.
func New(p *policy.Policy, config Config) (*Engine, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	e := &Engine{config: config, accounts: account.NewDirectory(config.Logger, config.archive(p.Name))}
	if config.Alerts {
		e.config.sender = alert.NewSender(config.Store, config.Logger, e.alerted)
	}
	if err := e.load(p); err != nil {
		return nil, err
	}
	if err := e.openHistory(p.Name); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Reload enforces p from now on, unless it is invalid or has another name.
// Requests under way finish under the policy that admitted them.
func (e *Engine) Reload(p *policy.Policy) error {
	err := e.load(p)
	e.config.tell(event.Event{Kind: event.Reloaded, Err: err})
	return err
}

func (e *Engine) load(p *policy.Policy) error {
	err := p.Validate(e.config.PolicyOptions()...)
	if err == nil && e.config.Accept != nil {
		err = e.config.Accept(p)
	}
	var webhook *alert.Webhook
	if err == nil && e.config.Alerts {
		webhook, err = alert.NewWebhook(p.Alerts)
	}
	if err != nil {
		return err
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	old := e.contract.Load()
	if old != nil && old.Policy.Name != p.Name {
		return fmt.Errorf("the name changed from %q to %q, which would drop all counts and overrides; change it back, or start anew to begin without them", old.Policy.Name, p.Name)
	}
	if e.config.Shadow {
		p = inShadow(p)
	}
	r := rules.CompileFor(p, rules.Application{GivesKeys: e.config.Identify != nil, GivesAccounts: e.config.GivesAccounts})
	var source account.Source
	if old != nil {
		source = old.source
	}
	if !e.config.Offline {
		if source, err = e.accounts.Open(r, source); err != nil {
			return err
		}
	}
	c := newContract(r, source, &e.config)
	c.usual = e.listUsual(c)
	if old != nil {
		c.overrides, c.begunAfresh = old.overrides, c.afresh(old)
	} else {
		c.overrides = watchOverrides(p.Name, &e.config)
	}
	if e.config.Alerts {
		e.config.sender.SetWebhook(webhook)
	}
	e.contract.Store(c)
	c.warnOfStaleOverrides()
	c.warnOfFreshCounts()
	return nil
}

// Close stops following the store's overrides, writes the last of history, and gives
// pending alerts a short grace, for which it needs the store. The store stays open.
func (e *Engine) Close() {
	e.contract.Load().overrides.close()
	e.accounts.Close()
	if e.history != nil {
		e.history.Close()
	}
	if e.config.Alerts {
		e.config.sender.Close()
	}
}

// Policy returns the policy in force.
func (e *Engine) Policy() *policy.Policy { return e.contract.Load().Policy }

// Rules returns that policy compiled.
func (e *Engine) Rules() *rules.Rules { return e.contract.Load().Rules }
