package engine

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/wire"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// An Exchange is one request on its way through the engine. The zero value is
// ready, and reusing one after Finish saves allocations.
type Exchange struct {
	contract *contract
	charges  []store.Charge
	// brakes are charges that wait for the API's answer: those of "blocks: counted".
	brakes []store.Charge
	now    int64

	refused bool
	// failure is a refusal that is not the policy's.
	failure *Reply
	keyless bool
	badKey  bool
	origin  string // the request's, if it may read a refusal

	uses    uint
	timing  bool
	inStore time.Duration

	// Room for work, kept from one request to the next.
	request  Request
	scratch  []store.Charge
	view     wire.View
	text     []byte
	cuts     []cut
	numerals []numeral
	fields   []Field
}

func (x *Exchange) start(c *contract) {
	x.contract, x.charges, x.brakes = c, x.charges[:0], x.brakes[:0]
	x.refused, x.failure, x.keyless, x.badKey, x.origin = false, nil, false, false, ""
}

// extend adds an element to a list that is reused, for the caller to fill in.
func extend(charges *[]store.Charge) *store.Charge {
	n := len(*charges)
	*charges = slices.Grow(*charges, 1)[:n+1]
	return &(*charges)[n]
}

// Admit decides whether r may reach the API, and charges its limits.
func (e *Engine) Admit(ctx context.Context, r *Request, x *Exchange) { e.admit(ctx, r, x, 0, true) }

// Check is Admit at the given cost, or at the route's if that is zero. Unless
// spend is set it only looks, and x holds the reply that r would get with
// nothing charged.
func (e *Engine) Check(ctx context.Context, r *Request, x *Exchange, cost int64, spend bool) Verdict {
	e.admit(ctx, r, x, cost, spend)
	return x.verdict(spend)
}

func (e *Engine) admit(ctx context.Context, r *Request, x *Exchange, cost int64, spend bool) {
	c := e.contract.Load()
	x.start(c)
	if e.config.Timed != nil && x.uses%timedEvery == 0 {
		x.timing = true
		defer x.reportTime(time.Now())
	}
	x.uses++
	who, selected := identity{engine: e, request: r}, c.unrouted
	if len(c.routes) > 0 {
		who.match = c.router.Match(r.Method, r.Host, r.path())
		selected = c.selectFor(who.match)
	}
	if cost != 0 {
		selected.cost = cost
	}
	twin := 0
	if x.origin = c.allowedOrigin(r); x.origin != "" && isPreflight(r) {
		twin = len(c.policy.Limits)
	}

	var h holder
	for _, l := range selected.limits {
		id := who.under(l, &h)
		quota, exempt := c.quota(l, &h)
		if exempt {
			continue
		}
		list := &x.charges
		if l.BlocksCounted {
			list = &x.brakes
		}
		charge := extend(list)
		l.prepare(charge, id, quota, selected.cost)
		charge.Limit += twin
		if !spend {
			charge.Mode = store.Adjust
		}
	}
	x.keyless = who.hasKey && who.key == caller.ID{}

	if who.ambiguous != nil {
		x.fail(ambiguousReply(who.ambiguous))
	} else if id, blocked := c.blocks(&who, selected.limits); blocked && !selected.exempt {
		x.fail(&blockedReply)
		if spend {
			e.config.tell(event.Event{Kind: event.Blocked, Caller: id})
		}
	} else if err := x.decide(ctx); err != nil {
		if slices.ContainsFunc(x.charges, func(c store.Charge) bool { return !x.limitOf(&c).Shadow }) {
			x.fail(&unavailableReply)
		}
		x.charges = x.charges[:0] // shadow limits never refuse, and go uncounted
	}
}

func (x *Exchange) decide(ctx context.Context) (err error) {
	if len(x.charges) > 0 {
		x.now, err = x.ask(ctx, x.charges)
		x.refused = !store.Admitted(x.charges)
	}
	return err
}

func (x *Exchange) fail(reply *Reply) {
	x.refused, x.failure, x.charges = true, reply, x.charges[:0]
}

// Refused reports whether the response must be the engine's and not the API's.
// Settle can make it so.
func (x *Exchange) Refused() bool { return x.refused }

// Keyless reports whether a limit looked for the request's key and found none.
func (x *Exchange) Keyless() bool { return x.keyless }

// An Outcome is what one limit made of a request.
type Outcome struct {
	Limit            *policy.Limit
	Caller           caller.ID
	Quota, Remaining int64
	// Refused says that the limit had no room. A shadow limit lets the request through anyway.
	Refused bool
}

// Outcomes yields an outcome for each limit that has been asked so far.
func (x *Exchange) Outcomes() iter.Seq[Outcome] {
	return func(yield func(Outcome) bool) {
		for i := range x.charges {
			c := &x.charges[i]
			if !yield(Outcome{x.limitOf(c).Limit, c.Caller, c.Quota, c.Remaining(), c.Refused}) {
				return
			}
		}
	}
}

func (x *Exchange) limitOf(c *store.Charge) *limit { return x.contract.limits[c.Limit] }
