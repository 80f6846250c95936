package engine

import (
	"context"
	"math"
	"time"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// An Event is something that the engine did. It is small enough to be passed in registers.
type Event struct {
	Kind   EventKind
	Limit  string
	Caller caller.ID
	Err    error
}

// An EventKind says what happened.
type EventKind uint8

// The kinds of event. The first three are one limit's outcome for one request:
// a limit that had room for a request that another refused has none.
const (
	Admitted EventKind = iota + 1
	Refused
	ShadowRefused
	Blocked
	Alerted
	StoreFailed
	Reloaded // with Err, the old policy stays
	OverrideChanged
	UsageReset
)

func (k EventKind) String() string {
	names := [...]string{"", "admitted", "refused", "shadow_refused", "blocked", "alerted", "store_failed", "reloaded", "override_changed", "usage_reset"}
	return names[int(k)%len(names)]
}

func (c *Config) tell(e Event) {
	if c.Hook != nil {
		c.Hook(e)
	}
}

// A Crossing is a caller's use reaching a part of its quota. Refunds, resets and
// raises can make it happen again in one window.
type Crossing struct {
	Policy      *policy.Policy
	Limit       *policy.Limit
	Caller      caller.ID
	Fraction    float64
	Used, Quota int64
	At, Reset   time.Time
}

// timedEvery keeps the cost of reading the clock off most decisions.
const timedEvery = 16

func (x *Exchange) reportTime(start time.Time) {
	x.contract.config.Timed(time.Since(start), x.inStore)
	x.timing, x.inStore = false, 0
}

// ask has the store decide, and tells of the outcome.
func (x *Exchange) ask(ctx context.Context, charges []store.Charge) (now int64, err error) {
	config := x.contract.config
	if x.timing {
		defer func(start time.Time) { x.inStore += time.Since(start) }(time.Now())
	}
	if now, err = x.contract.counters.Decide(ctx, charges); err != nil {
		config.tell(Event{Kind: StoreFailed, Err: err})
		return now, err
	}
	if config.Hook != nil {
		x.tellOutcomes(charges)
	}
	if config.Crossed != nil {
		x.tellCrossings(charges, now)
	}
	return now, nil
}

func (x *Exchange) tellOutcomes(charges []store.Charge) {
	admitted := store.Admitted(charges)
	for i := range charges {
		c, kind := &charges[i], Admitted
		switch {
		case c.Refused && c.Mode == store.Shadow:
			kind = ShadowRefused
		case c.Refused:
			kind = Refused
		case !admitted || c.Mode > store.Shadow:
			continue
		}
		x.contract.config.Hook(Event{Kind: kind, Limit: x.limitOf(c).Name, Caller: c.Caller})
	}
}

func (x *Exchange) tellCrossings(charges []store.Charge, now int64) {
	for i := range charges {
		c := &charges[i]
		l, added := x.limitOf(c), c.Delta
		if c.Charged {
			added = c.Cost
		}
		for _, fraction := range l.AlertAt {
			// A preflight's counter is not the caller's use.
			if at := mark(fraction, c.Size); c.Used-added < at && at <= c.Used && c.Limit == l.index {
				x.contract.config.Crossed(Crossing{x.contract.policy, l.Limit, c.Caller, fraction, c.Used, c.Size, time.UnixMicro(now), time.UnixMicro(c.Reset)})
			}
		}
	}
}

// mark returns the least count that reaches a fraction of a quota.
func mark(fraction float64, quota int64) int64 {
	const slack = 1 - 1e-15 // 0.07 × 100 is a little over 7
	return max(int64(math.Ceil(fraction*float64(quota)*slack)), 1)
}

// quietUpTo returns the highest count under l's own quota that raises no alert.
func (l *limit) quietUpTo() int64 {
	highest := l.Quota
	for _, fraction := range l.AlertAt {
		highest = min(highest, mark(fraction, l.Quota)-1)
	}
	return highest
}
