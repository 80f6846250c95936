package redisstore

import (
	"context"
	"slices"

	"github.com/cupo/cupo/store"
)

// submitUntil is submit for a caller who may stop waiting. If it fails, r is no
// longer the caller's to read or free.
//
// The context never reaches the connection. Other requests share the call, a call
// that was cut short would look like an outage, and only the reply says what Redis
// charged. So the request goes on by itself, with a copy of the charges.
func (s *Store) submitUntil(ctx context.Context, r *request) error {
	if ctx.Done() == nil {
		s.submit(r)
		return nil
	}
	charges := r.charges
	r.copies = append(r.copies[:0], charges...)
	r.charges = r.copies
	if batch := s.queue.add(r); batch != nil {
		go s.drain(batch)
	}
	select {
	case <-r.done:
		copy(charges, r.copies)
		r.charges = charges
		return nil
	case <-ctx.Done():
		go r.counters.abandon(r)
		return ctx.Err()
	}
}

// abandon sees a request through, and undoes it. What it was for did not go
// ahead, so it is left to cost what a refused one does, and holds no slot.
func (c *counters) abandon(r *request) {
	defer r.free()
	<-r.done
	if _, err := c.conclude(context.Background(), r); err != nil {
		return
	}
	var refunds []store.Charge
	for _, charge := range r.charges {
		if charge.Mode <= store.Shadow && charge.Charged && (!charge.CountRefused || c.isConcurrent(&charge)) {
			charge.Mode, charge.Delta = store.Adjust, -charge.Cost
			refunds = append(refunds, charge)
		}
	}
	_, _ = c.Decide(context.Background(), refunds) // if Redis fails now, the slots run out with their leases
}

// mustFinish reports whether charges correct or reset a count. Those are made, and
// waited for, even if their context has ended.
func mustFinish(charges []store.Charge) bool {
	return slices.ContainsFunc(charges, func(c store.Charge) bool {
		return c.Mode == store.Clear || c.Mode == store.Adjust && c.Delta != 0
	})
}
