package redisstore

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cupo/cupo/store"
)

const (
	// leaseTerm is how long a dead node keeps its concurrent slots.
	leaseTerm = 10 * time.Second
	// renewEvery lets two renewals in a row fail.
	renewEvery = 3 * time.Second
)

// leases are the concurrent slots that this node holds in Redis.
type leases struct {
	sync.Mutex
	renewals map[int64]chore // by ticket; nil while nothing renews them
}

// drawTickets names the slots that a request may take. Redis frees a slot by
// its name, so a second release does nothing.
func (c *counters) drawTickets(charges []store.Charge) {
	for i := range charges {
		if charge := &charges[i]; charge.Mode <= store.Shadow && c.isConcurrent(charge) {
			charge.Ticket = 1 + rand.Int64N(1<<52) // exact in Lua, and never meter's own ticket
		}
	}
}

func (c *counters) startLeases(charges []store.Charge) {
	s, l := c.store, &c.store.leases
	for i := range charges {
		charge := &charges[i]
		if !charge.Charged || !c.isConcurrent(charge) {
			continue
		}
		renewal := chore{c, *charge}
		renewal.charge.Mode = renew
		l.Lock()
		if l.renewals == nil {
			l.renewals = map[int64]chore{}
			s.spawn(s.keepLeases)
		}
		l.renewals[charge.Ticket] = renewal
		l.Unlock()
		c.followSlot(*charge, 1)
	}
}

// endLeases stops renewing the slots that charges give back, so that they run
// out even if the release never reaches Redis.
func (c *counters) endLeases(charges []store.Charge) {
	l := &c.store.leases
	for i := range charges {
		charge := &charges[i]
		if !isRefund(charge) || !c.isConcurrent(charge) {
			continue
		}
		l.Lock()
		_, held := l.renewals[charge.Ticket]
		delete(l.renewals, charge.Ticket)
		l.Unlock()
		if held {
			c.followSlot(*charge, -1)
		}
	}
}

// keepLeases runs for as long as there are any.
func (s *Store) keepLeases() {
	for s.pause(renewEvery) {
		if !s.renewLeases() {
			return
		}
	}
}

func (s *Store) renewLeases() (more bool) {
	l := &s.leases
	l.Lock()
	renewals := slices.Collect(maps.Values(l.renewals))
	if len(renewals) == 0 {
		l.renewals = nil
	}
	l.Unlock()
	s.sendChores(renewals)
	return len(renewals) > 0
}

func isRefund(c *store.Charge) bool { return c.Mode == store.Adjust && c.Delta < 0 }
