package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// Admit decides whether r may reach the API, and charges its limits. It keeps nothing of r.
func (e *Engine) Admit(ctx context.Context, r *Request, x *Exchange) {
	if x.uses++; e.config.Timed == nil || x.uses%timedEvery != 1 {
		e.admit(ctx, r, x)
		return
	}
	x.timing = true
	start := time.Now()
	e.admit(ctx, r, x)
	took := time.Since(start)
	if x.meter != nil {
		took -= x.meter.reading
	}
	e.config.Timed(took, x.inStore)
	x.timing, x.inStore = false, 0
}

func (e *Engine) admit(ctx context.Context, r *Request, x *Exchange) {
	c := e.contract.Load()
	x.start(e, c)
	overridden := c.overrides.any.Load()
	who := identity{engine: e, contract: c, request: r, needsIDs: overridden || !c.byHint || r.Reserves || r.Costs != nil}
	if r.KeyID != (caller.ID{}) {
		who.key, who.hasKey = name{r.KeyID, caller.Hint{A: r.KeyID.Hi, B: r.KeyID.Lo}}, true
	}
	if c.asksUsage(r) {
		x.answerUsage(ctx, r, &who)
		return
	}
	selected := &c.withoutHTTP
	if !r.Named {
		if err := CheckCost(cmp.Or(r.Cost, 1)); err != nil {
			x.fail(&unavailableReply, err)
			return
		}
		selected = x.route(r, &who)
	} else if len(selected.Limits) == 0 {
		x.fail(&unavailableReply, ErrNeedsHTTP)
		return
	}
	if (c.HasAccounts || r.Account != nil) && !selected.Exempt && !x.findAccount(ctx, &who, selected.Limits) {
		return
	}
	if c.meters && (!r.Named || r.Reserves) {
		x.startMetering(r, selected.Limits)
		if x.refused {
			return
		}
		who.meter = x.meter
	}

	x.list(r, &who, selected)
	switch {
	case who.ambiguous != nil:
		x.fail(ambiguousReply(who.ambiguous), nil)
	case overridden && !selected.Exempt && x.block(&who, selected):
	default:
		x.decide(ctx, who.keyText)
	}
	if x.refused && len(x.passages) > 0 {
		x.exitGates(ctx, 0)
	}
	if x.refused || r.Peek {
		x.meter.releaseBody()
	}
	if c.records {
		x.startRecord(ctx, r, &who)
	}
}

// route returns the limits that an HTTP request meets.
func (x *Exchange) route(r *Request, who *identity) *rules.Selection {
	c, selected := x.contract, &x.contract.Unrouted
	if len(c.Policy.Routes) > 0 {
		if r.source != nil {
			r.Path = rules.PathOf(r.source)
		}
		x.matches = c.Match(x.matches[:0], &r.Request)
		x.selected = c.Select(x.matches)
		who.matches, selected = x.matches, &x.selected
	}
	x.origin, x.preflight = c.allowedOrigin(r), isPreflight(r) && !selected.NamesOptions
	return selected
}

// block refuses the request if its caller is blocked, and reports whether it did.
func (x *Exchange) block(who *identity, selected *rules.Selection) bool {
	if x.contract.overrides.blocks.Load() == 0 {
		return false
	}
	id, blocked := who.blocked(x.contract, selected.Limits)
	if blocked {
		x.fail(&blockedReply, nil)
		x.trail.blocked = id
	}
	if blocked && !x.peek {
		x.contract.config.tell(event.Event{Kind: event.Blocked, Caller: id, Account: x.accountID()})
	}
	return blocked
}

// decide takes the request through its gates, and then charges its limits. Charges with no ID are those of key.
func (x *Exchange) decide(ctx context.Context, key string) {
	var err error
	if len(x.passages) > 0 {
		err = x.enterGates(ctx)
	}
	if err == nil && len(x.charges) > 0 {
		x.now, err = x.ask(ctx, x.charges, key)
	}
	if err != nil {
		x.giveUp(err)
	}
	if len(x.charges) == 0 {
		return
	}
	for i := range x.charges {
		c := &x.charges[i]
		x.refused = x.refused || c.Refused && c.Mode == store.Enforce || x.peek && c.RetryAt != 0 && x.shows(c)
	}
	if x.contract.watched {
		x.tell(x.charges)
	}
	if len(x.passages) > 0 {
		x.noteShutGates()
	}
}

// giveUp refuses a request that the store could not decide, unless its limits are shadow ones, which go uncounted.
func (x *Exchange) giveUp(err error) {
	if slices.ContainsFunc(x.charges, func(c store.Charge) bool { return !x.limitOf(&c).Shadow }) ||
		slices.ContainsFunc(x.passages, func(p passage) bool { return !p.gate.limit.Shadow }) {
		x.fail(&unavailableReply, err)
	}
	x.charges, x.err = x.charges[:0], err
}

func (x *Exchange) fail(reply *Reply, err error) {
	x.refused, x.failure, x.err = true, reply, err
	x.charges = x.charges[:0]
}
