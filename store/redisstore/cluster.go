package redisstore

import (
	"slices"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/store"
)

func spansCallers(charges []store.Charge) bool {
	return slices.ContainsFunc(charges, func(c store.Charge) bool { return c.Caller != charges[0].Caller })
}

// submitByCaller decides a request whose counters are in several slots of a
// cluster, which no script can reach at once. It charges one caller after
// another, and gives back on a refusal. Meanwhile another request may be
// refused early, but none is over-admitted.
func (c *counters) submitByCaller(r *request) {
	callers := callersOf(r.charges)
	for i, who := range callers {
		p := pick(r.charges, func(charge *store.Charge) bool { return charge.Caller == who })
		if c.submitPart(r, p); r.err != nil {
			return
		}
		if !store.Admitted(p.charges) {
			c.finishRefusal(r, callers[:i], callers[i+1:])
			return
		}
	}
}

// finishRefusal gives back to the callers that were charged, and asks those that remain.
func (c *counters) finishRefusal(r *request, charged, remaining []store.Caller) {
	for _, who := range charged {
		p := pick(r.charges, func(charge *store.Charge) bool {
			return charge.Caller == who && charge.Charged && !charge.CountRefused
		})
		for i := range p.charges {
			p.charges[i].Mode, p.charges[i].Delta = store.Adjust, -p.charges[i].Cost
		}
		if c.submitPart(r, p); r.err != nil {
			return
		}
	}
	for _, who := range remaining {
		p := pick(r.charges, func(charge *store.Charge) bool { return charge.Caller == who })
		for i := range p.charges {
			if charge := &p.charges[i]; spared(charge) {
				charge.Mode, charge.Delta = store.Adjust, 0
			}
		}
		if c.submitPart(r, p); r.err != nil {
			return
		}
		for _, place := range p.places {
			if charge := &r.charges[place]; spared(charge) {
				charge.Refused = charge.Used+charge.Cost > charge.Size
			}
		}
	}
}

// spared reports whether a refusal leaves a charge unmade.
func spared(c *store.Charge) bool { return c.Mode <= store.Shadow && !c.CountRefused }

// callersOf puts everyone's counter last, so that a refused caller never takes
// from it, even for a moment.
func callersOf(charges []store.Charge) (callers []store.Caller) {
	for i := range charges {
		if !slices.Contains(callers, charges[i].Caller) {
			callers = append(callers, charges[i].Caller)
		}
	}
	if i := slices.Index(callers, caller.Everyone); i >= 0 {
		callers = append(slices.Delete(callers, i, i+1), caller.Everyone)
	}
	return callers
}

func (c *counters) submitPart(whole *request, p part) {
	if len(p.charges) == 0 {
		return
	}
	r := c.newRequest(p.charges)
	defer r.free()
	c.store.submit(r)
	whole.now, whole.err = r.now, r.err
	p.answer(whole.charges)
	for i, place := range p.places {
		whole.states[place] = r.states[i]
	}
}
