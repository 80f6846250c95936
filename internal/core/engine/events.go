package engine

import (
	"context"
	"math"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/alert"
	"github.com/cupo/cupo/store"
)

func (c *Config) tell(e event.Event) {
	if c.Hook != nil {
		c.Hook(e)
	}
}

func (e *Engine) alerted(a alert.Alert) {
	e.config.tell(event.Event{Kind: event.Alerted, Limit: a.Limit.Name, Caller: a.Caller, Account: a.AccountID()})
}

// timedEvery keeps the cost of reading the clock off most decisions.
const timedEvery = 16

// ask has the store decide, and tells only of a failure. Charges with no ID are those of key.
func (x *Exchange) ask(ctx context.Context, charges []store.Charge, key string) (now int64, err error) {
	c := x.contract
	if x.timing {
		defer func(start time.Time) { x.inStore += time.Since(start) }(time.Now())
	}
	if c.local != nil {
		return c.local.DecideForKey(key, charges), nil
	}
	if now, err = c.counters.Decide(ctx, charges); err != nil && ctx.Err() == nil {
		c.config.tell(event.Event{Kind: event.StoreFailed, Err: err})
	}
	return now, err
}

// tell passes on what the store has made of some charges.
func (x *Exchange) tell(charges []store.Charge) {
	if x.contract.config.Hook != nil {
		x.tellOutcomes(charges)
	}
	if x.contract.alerts {
		x.tellCrossings(charges)
	}
}

func (x *Exchange) tellOutcomes(charges []store.Charge) {
	admitted := store.Admitted(charges)
	for i := range charges {
		c, kind := &charges[i], event.Admitted
		switch {
		case c.Refused && c.Mode == store.Shadow:
			kind = event.ShadowRefused
		case c.Refused:
			kind = event.Refused
		case !admitted || c.Mode > store.Shadow:
			continue
		}
		x.contract.config.Hook(event.Event{Kind: kind, Limit: x.limitOf(c).Name, Caller: c.Caller, Account: x.accountID()})
	}
}

// tellCrossings raises an alert for each mark that a count has risen to, and
// withdraws it for each that a refund has taken the count back under.
func (x *Exchange) tellCrossings(charges []store.Charge) {
	for i := range charges {
		c := &charges[i]
		l, before := x.limitOf(c), c.Used-c.Delta
		if c.Charged {
			before = c.Used - c.Cost
		}
		for _, fraction := range l.AlertAt {
			at := mark(fraction, c.Size)
			if (before < at) == (c.Used < at) || c.Limit != l.Index { // a preflight's counter is not the caller's use
				continue
			}
			a := alert.Alert{
				Policy: x.contract.Policy, Limit: &l.Limit, Caller: c.Caller, Account: x.account, Fraction: fraction,
				Used: c.Used, Quota: c.Size, At: time.UnixMicro(x.now), Reset: time.UnixMicro(c.Reset),
			}
			if sender := x.contract.config.sender; before < at {
				sender.Raise(a)
			} else {
				sender.Withdraw(a)
			}
		}
	}
}

// mark returns the least count that reaches a fraction of a quota.
func mark(fraction float64, quota int64) int64 {
	const slack = 1 - 1e-15 // 0.07 × 100 is a little over 7
	return max(int64(math.Ceil(fraction*float64(quota)*slack)), 1)
}
