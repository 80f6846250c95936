package redisstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// A Mode is how requests are decided while Redis fails.
type Mode uint8

// The modes.
const (
	// Local keeps enforcing from this node's memory, starting from the last
	// counts that it saw. Each node may then admit all that remained. When Redis
	// is back, it is charged with what still counts.
	Local Mode = iota
	// Allow admits everything and counts nothing.
	Allow
	// Refuse makes every decision an error, which a server answers with 503.
	Refuse
)

var modeNames = []string{Local: "local", Allow: "allow", Refuse: "refuse"}

// ParseMode reads "local", "allow" or "refuse".
func ParseMode(name string) (Mode, error) {
	i := slices.Index(modeNames, name)
	if i < 0 {
		return 0, fmt.Errorf("%q is not local, allow or refuse", name)
	}
	return Mode(i), nil
}

func (m Mode) String() string {
	if m > Refuse {
		return "unknown"
	}
	return modeNames[m]
}

// fallBack decides without Redis.
func (c *counters) fallBack(charges []store.Charge, cause error) (int64, error) {
	c.store.fallbacks.Add(1)
	switch c.store.mode {
	case Local:
		return c.decideLocally(charges), nil
	case Allow:
		now := c.store.clock.now()
		for i := range charges {
			charge := &charges[i]
			unused := c.limits[charge.Limit].Rule.At(store.State{}, now, charge.Quota, charge.Burst)
			charge.Reading = store.Reading{Size: unused.Size(), Reset: unused.Reset()}
		}
		return now, nil
	default:
		for i := range charges {
			charges[i].Reading = store.Reading{}
		}
		return 0, cause
	}
}

// decideLocally gives out negative tickets. To the local counters, Redis's own
// are then negative instead and name no window, so neither store is ever
// refunded what the other took.
func (c *counters) decideLocally(charges []store.Charge) int64 {
	negateTickets(charges)
	now, _ := c.local.Decide(context.Background(), charges) // it never fails
	negateTickets(charges)
	return now
}

func negateTickets(charges []store.Charge) {
	for i := range charges {
		charges[i].Ticket = -charges[i].Ticket
	}
}

func settlesLocally(c *store.Charge) bool { return c.Mode == store.Adjust && c.Ticket < 0 }

// decideApart settles the charges that were made in an outage, and decides the rest as usual.
func (c *counters) decideApart(charges []store.Charge) (int64, error) {
	local := pick(charges, settlesLocally)
	c.decideLocally(local.charges)
	local.answer(charges)
	if down := c.store.outage.Load(); down != nil {
		down.arrears.add(c, local.charges)
	}

	rest := pick(charges, func(charge *store.Charge) bool { return !settlesLocally(charge) })
	now, err := c.Decide(context.Background(), rest.charges)
	rest.answer(charges)
	return now, err
}

// follow copies Redis's states to the local counters, but for concurrent
// limits: this node would never hear of the other nodes' releases.
func (c *counters) follow(charges []store.Charge, states []store.State) {
	start := 0
	for i := range len(charges) + 1 {
		if i == len(charges) || c.isConcurrent(&charges[i]) && charges[i].Mode != store.Clear {
			if start < i {
				c.local.Restore(charges[start:i], states[start:i])
			}
			start = i + 1
		}
	}
}

// followSlot counts locally a slot that this node takes or gives back in Redis.
func (c *counters) followSlot(charge store.Charge, delta int64) {
	charge.Mode, charge.Delta, charge.Ticket = store.Adjust, delta, meter.Forever
	_, _ = c.local.Decide(context.Background(), []store.Charge{charge}) // it never fails
}
