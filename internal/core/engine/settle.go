package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// A reportedCost is what the application says that a request cost under a limit.
type reportedCost struct {
	limit *rules.Limit
	cost  int64
}

// Report says what the request really cost under the named limit. It is charged
// by the next Settle or by Finish, even past the quota.
func (x *Exchange) Report(limit string, cost int64) error {
	switch l := x.contract.Limit(limit); {
	case l == nil:
		return fmt.Errorf("cupo: the policy has no limit %q", limit)
	case !l.Weighs():
		return fmt.Errorf("cupo: limit %q counts each request as 1", limit)
	case cost < 0 || cost > policy.MaxQuota:
		return fmt.Errorf("cupo: the cost is %d; it must be from 0 to 2^50", cost)
	default:
		x.reported = append(x.reported, reportedCost{l, cost})
		return nil
	}
}

// Refund reports that the request cost nothing under any limit that weighs it.
func (x *Exchange) Refund() {
	for i := range x.charges {
		if l := x.limitOf(&x.charges[i]); l.Weighs() {
			x.reported = append(x.reported, reportedCost{l, 0})
		}
	}
}

// Settle corrects an admitted request's charges, now that the API has answered.
// Without it they stand as they were admitted. If the store fails they stand
// too, since the answer is already made. If the answer turns out to be another,
// it may be called again.
func (x *Exchange) Settle(ctx context.Context, status int, header rules.Header) {
	if x.disowned && status/100 == 2 {
		x.disowned = false
		x.engine.accounts.Disowned()
	}
	if x.status = status; !x.contract.settles && !x.preflight && len(x.reported) == 0 {
		return
	}
	x.exitGates(ctx, status)
	x.badKey = x.keyed && x.contract.Policy.Key.InvalidStatus.Has(status)
	x.granted = x.preflight && grantsPreflight(status, header)
	if x.meter != nil {
		x.noteHead(ctx, header)
	}
	x.scratch = x.scratch[:0]
	for i := range x.charges {
		if c := &x.charges[i]; c.Charged {
			x.correct(c, x.realCost(c).cost)
		}
	}
	waiting := x.brakes[:0]
	for _, c := range x.brakes {
		if x.limitOf(&c).CountStatus.Has(status) {
			x.scratch = append(x.scratch, c)
		} else {
			waiting = append(waiting, c)
		}
	}
	x.brakes = waiting
	x.applyCorrections(ctx)
}

// realCost returns what a request should have cost, given its answer.
func (x *Exchange) realCost(c *store.Charge) bill {
	l := x.limitOf(c)
	metered := l.CostFrom != "" && x.meter != nil
	switch {
	case l.Algorithm == policy.Concurrent:
		return bill{cost: c.Cost} // until Finish
	case l.Selective():
		if x.status != 0 && !l.CountStatus.Has(x.status) {
			return bill{}
		}
		return bill{cost: c.Cost}
	case metered && x.meter.fate == abandoned: // hanging up must not earn a refund
	case x.badKey && !l.OnlyAddress, l.RefundStatus.Has(x.status):
		return bill{}
	case x.granted && x.keyless && l.OfAccount():
		return bill{} // or all the keys at an address would share one key's quota of preflights
	}
	for _, r := range slices.Backward(x.reported) {
		if r.limit == l {
			return bill{cost: r.cost}
		}
	}
	if metered {
		return x.meteredCost(l, c.Cost)
	}
	return bill{cost: c.Cost + c.Delta}
}

// correct lists the change that brings a charge to the given cost, if it needs one.
func (x *Exchange) correct(c *store.Charge, cost int64) {
	if delta := cost - c.Cost - c.Delta; delta != 0 {
		correction := extend(&x.scratch)
		*correction = *c
		correction.Mode, correction.Delta = store.Adjust, delta
	}
}

// applyCorrections has the store make the changes that are listed, and takes in its readings.
func (x *Exchange) applyCorrections(ctx context.Context) {
	if len(x.scratch) == 0 {
		return
	}
	now, err := x.ask(context.WithoutCancel(ctx), x.scratch, "")
	if err != nil {
		return
	}
	x.now, x.refused = now, x.refused || !store.Admitted(x.scratch)
	x.tell(x.scratch)
	for i := range x.scratch {
		change := &x.scratch[i]
		at := x.placeOf(change.Limit)
		if change.Mode != store.Adjust { // a brake
			x.charges = slices.Insert(x.charges, at, *change)
			continue
		}
		c := &x.charges[at]
		change.Refused, change.Charged = c.Refused, c.Charged
		c.Reading, c.Delta = change.Reading, c.Delta+change.Delta
	}
}

// HoldsSlots reports whether the request has a place under some concurrent limit.
func (x *Exchange) HoldsSlots() bool {
	return x.contract.hasSlots && slices.ContainsFunc(x.charges, func(c store.Charge) bool { return x.holdsSlot(&c) })
}

func (x *Exchange) holdsSlot(c *store.Charge) bool {
	return c.Charged && c.Delta == 0 && x.limitOf(c).Algorithm == policy.Concurrent
}

// Finish charges the costs that were reported late or read from the answer, and releases the request's
// slots. It must follow every Admit, however the response ended, and does nothing
// the second time.
func (x *Exchange) Finish(ctx context.Context) {
	x.finishCharges(ctx)
	x.LetStand()
}

// LetStand takes the place of Finish where nothing more will be heard of a request
// that holds no slots. Its charges stay as they are.
func (x *Exchange) LetStand() {
	if x.recording {
		x.record()
	}
}

func (x *Exchange) finishCharges(ctx context.Context) {
	if len(x.passages) > 0 {
		x.exitGates(ctx, 0)
	}
	if x.meter != nil {
		x.finishMetering()
	} else if !x.contract.hasSlots && len(x.reported) == 0 {
		return
	}
	x.scratch = x.scratch[:0]
	for i := range x.charges {
		if c := &x.charges[i]; x.holdsSlot(c) {
			x.correct(c, 0)
			c.Charged = false // if the store fails, the slot's lease runs out by itself
		} else if c.Charged {
			x.correct(c, x.realCost(c).cost)
		}
	}
	x.applyCorrections(ctx)
	for i := range x.scratch {
		if c := &x.scratch[i]; x.limitOf(c).Algorithm == policy.Concurrent {
			x.engine.slotWaiters.wake(c.Caller)
		}
	}
}
