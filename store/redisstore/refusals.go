package redisstore

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

const (
	// refusalsLast is how long another node's refund or reset may go unnoticed.
	refusalsLast = 500 * time.Millisecond
	// maxRemembered bounds the counters in refusals, to about 5 MB.
	maxRemembered = 1 << 14
)

// refusals holds the counters of requests that Redis has just refused, so that
// a caller who keeps trying is answered here. It never admits anything. All of
// it is forgotten at once, refusalsLast after it was started.
type refusals struct {
	active atomic.Bool // whether known is there, for a look without the lock

	sync.Mutex
	known map[counterID]*memory
	since int64
}

type memory struct {
	state store.State
	stamp stamp
	// debt is the refused charges that count and have not been sent. It is in state already.
	debt chore
}

// A verdict is what memory makes of a request.
type verdict uint8

const (
	unknown verdict = iota
	// likelyRefused rests on states that this node may have changed since.
	likelyRefused
	refused
)

// recall refuses a request from memory if it can. Otherwise it returns the
// debts that Redis must hear of before it decides.
func (c *counters) recall(charges []store.Charge) (v verdict, now int64, debts []chore) {
	f := &c.store.refusals
	if !f.active.Load() {
		return unknown, 0, nil
	}
	f.Lock()
	defer f.Unlock()
	memories := make([]*memory, 0, 4)
	for i := range charges {
		if m := f.known[c.id(&charges[i])]; m != nil {
			memories = append(memories, m)
		}
	}
	if len(memories) == len(charges) {
		now = c.store.clock.now()
		if max(now-f.since, f.since-now) < refusalsLast.Microseconds() {
			v = c.refuseAgain(charges, memories, now)
		}
	}
	if v != refused {
		for _, m := range memories {
			debts = m.collect(debts)
		}
	}
	return v, now, debts
}

// refuseAgain changes nothing unless it refuses.
func (c *counters) refuseAgain(charges []store.Charge, memories []*memory, now int64) verdict {
	trial, states := append(make([]store.Charge, 0, 4), charges...), make([]store.State, 0, 4)
	for _, m := range memories {
		states = append(states, m.state)
	}
	at := c.store.clock.held(now)
	store.Apply(c.limits, trial, states, at)
	for i := range trial {
		if charge := &trial[i]; charge.Mode > store.Shadow || charge.Charged && !c.canOwe(charge, memories[i].state, states[i], at) {
			return unknown
		}
	}
	if !c.staysRefused(trial, at+c.store.clock.doubt.Load()) {
		return unknown
	}
	for i, m := range memories {
		if !c.store.stamps.current(c.id(&charges[i]), m.stamp) {
			return likelyRefused
		}
	}
	copy(charges, trial)
	for i, m := range memories {
		if charge := &charges[i]; charge.Charged {
			owed := min(m.debt.charge.Delta+charge.Cost, 2*meter.MaxQuota)
			m.state, m.debt = states[i], chore{c, *charge}
			m.debt.charge.Mode, m.debt.charge.Delta = owe, owed
			c.follow(charges[i:i+1], states[i:i+1])
		}
	}
	return refused
}

// canOwe reports whether a charge only adds to a state that Redis has too.
func (c *counters) canOwe(charge *store.Charge, before, after store.State, at int64) bool {
	if c.limits[charge.Limit].Rule.Algorithm == meter.Bucket {
		return at < before.End && before.Aux == after.Aux
	}
	return !c.isConcurrent(charge) && before.End == after.End
}

// staysRefused reports whether some limit refuses until after an instant. A
// concurrent one does not count: any node may free a slot at any moment.
func (c *counters) staysRefused(charges []store.Charge, until int64) bool {
	return slices.ContainsFunc(charges, func(charge store.Charge) bool {
		return charge.Refused && charge.Mode == store.Enforce && charge.RetryAt > until && !c.isConcurrent(&charge)
	})
}

// remember keeps the states of a request that Redis refused.
func (c *counters) remember(r *request, read []stamp) {
	if !c.staysRefused(r.charges, r.now) {
		return
	}
	s, f := c.store, &c.store.refusals
	f.Lock()
	defer f.Unlock()
	if f.known == nil {
		f.known, f.since = map[counterID]*memory{}, r.now
		f.active.Store(true)
		s.spawn(s.forgetRefusals)
	}
	for i := range r.charges {
		id := c.id(&r.charges[i])
		if m := f.known[id]; m == nil && len(f.known) < maxRemembered {
			f.known[id] = &memory{state: r.states[i], stamp: read[i]}
		} else if m != nil && m.debt.charge.Delta == 0 {
			m.state, m.stamp = r.states[i], read[i]
		}
	}
}

func (s *Store) forgetRefusals() {
	s.pause(refusalsLast)
	f := &s.refusals
	f.Lock()
	known := f.known
	f.known = nil
	f.active.Store(false)
	f.Unlock()

	var debts []chore
	for _, m := range known {
		debts = m.collect(debts)
	}
	s.sendChores(debts)
}

// collect moves m's debt, if it has one, to debts.
func (m *memory) collect(debts []chore) []chore {
	if m.debt.charge.Delta > 0 {
		debts, m.debt = append(debts, m.debt), chore{}
	}
	return debts
}
