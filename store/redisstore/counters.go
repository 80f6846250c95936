package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

var errSlots = errors.New("in Redis, a concurrent limit is charged one slot at a time")

// counters are a Store's counters of some limits.
type counters struct {
	store  *Store
	limits []store.Limit
	ids    []limitID
	spans  []atomic.Pointer[span] // each calendar limit's last window
	local  *memstore.Counters
}

type span struct{ start, end int64 }

// Bind implements [store.Store].
//
// A decision is not cut short by its context, only by the store's timeout:
// Redis may have made the charge, and the caller must learn of it to give it back.
func (s *Store) Bind(limits []store.Limit) store.Counters {
	c := &counters{
		store:  s,
		limits: slices.Clone(limits),
		spans:  make([]atomic.Pointer[span], len(limits)),
		local:  s.local.Bind(limits).(*memstore.Counters),
	}
	for _, limit := range limits {
		c.ids = append(c.ids, newLimitID(limit.Key))
	}
	return c
}

// Decide implements [store.Counters].
func (c *counters) Decide(_ context.Context, charges []store.Charge) (int64, error) {
	if c.store.isClosed() {
		return 0, errClosed
	}
	for i := range charges {
		charge := &charges[i]
		if c.isConcurrent(charge) && (charge.Mode <= store.Shadow && charge.Cost > 1 || charge.Mode == store.Adjust && charge.Delta > 0) {
			return 0, errSlots
		}
		if settlesLocally(charge) {
			return c.decideApart(charges)
		}
	}
	return c.decide(charges)
}

// Heaviest implements [store.Counters]. To ask Redis would be to scan all of its keys.
func (c *counters) Heaviest(limit, n int) []store.Caller { return c.local.Heaviest(limit, n) }

func (c *counters) decide(charges []store.Charge) (int64, error) {
	s := c.store
	if len(charges) == 0 {
		return s.clock.now(), nil
	}
	c.endLeases(charges)
	if down := s.outage.Load(); down != nil {
		now, err := c.fallBack(charges, down.cause)
		if s.mode == Local {
			down.arrears.add(c, charges)
		}
		return now, err
	}
	v, now, debts := c.recall(charges)
	if v == refused {
		return now, nil
	}
	s.sendChores(debts)

	r := c.newRequest(charges)
	defer r.free()
	read := make([]stamp, 0, 4)
	if v == likelyRefused {
		// If these counted as writes, a flood of them would keep itself from being remembered.
		read = c.beginRead(read, charges)
		if c.ask(r); store.Admitted(charges) {
			c.beginWrite(nil, charges)
			c.endWrite(charges)
		}
	} else {
		read = c.beginWrite(read, charges)
		c.ask(r)
		c.endWrite(charges)
	}
	if r.err != nil { // Redis may have made the charge, so it is not owed
		return c.fallBack(charges, r.err)
	}
	c.startLeases(charges)
	c.remember(r, read)
	return r.now, nil
}

// ask has Redis decide r.
func (c *counters) ask(r *request) {
	c.drawTickets(r.charges)
	if c.store.cluster && spansCallers(r.charges) {
		c.submitByCaller(r)
	} else {
		c.store.submit(r)
	}
}

// apply repeats Redis's decision on the states that it started from.
func (c *counters) apply(charges []store.Charge, states []store.State, at int64) {
	tickets := make([]int64, 0, 4)
	for i := range charges {
		tickets = append(tickets, charges[i].Ticket)
	}
	store.Apply(c.limits, charges, states, at)
	for i := range charges {
		if c.isConcurrent(&charges[i]) {
			charges[i].Ticket = tickets[i]
		}
	}
	c.follow(charges, states)
}

func (c *counters) id(charge *store.Charge) counterID {
	return counterID{c.ids[charge.Limit], charge.Caller}
}

func (c *counters) isConcurrent(charge *store.Charge) bool {
	return c.limits[charge.Limit].Rule.Algorithm == meter.Concurrent
}

// span returns a calendar limit's window at now.
func (c *counters) span(limit int, now int64) span {
	last := c.spans[limit].Load()
	if last == nil || now < last.start || now >= last.end {
		last = new(span)
		last.start, last.end = c.limits[limit].Rule.Span(now)
		c.spans[limit].Store(last)
	}
	return *last
}

// A part is a copy of some of a request's charges, to be decided apart from the rest.
type part struct {
	charges []store.Charge
	places  []int
}

func pick(charges []store.Charge, wanted func(*store.Charge) bool) (p part) {
	for i := range charges {
		if wanted(&charges[i]) {
			p.charges, p.places = append(p.charges, charges[i]), append(p.places, i)
		}
	}
	return p
}

// answer copies the part's results to the charges that it was picked from.
func (p part) answer(charges []store.Charge) {
	for i, place := range p.places {
		charges[place].Reading = p.charges[i].Reading
		if p.charges[i].Charged {
			charges[place].Ticket = p.charges[i].Ticket
		}
	}
}
