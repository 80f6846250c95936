package inmem

import (
	"sync/atomic"
	"time"
)

// setEvery is how often the clock is set by the wall clock, and so how soon it follows a step.
const setEvery = time.Millisecond

// A clock reads the time in microseconds. time.Now reads two of the system's
// clocks, the wall and the monotonic one, and each costs as much as the rest of a
// decision. They run at one rate, so this reads the monotonic clock and adds
// their difference.
type clock struct {
	injected func() time.Time
	began    time.Time
	// In nanoseconds: the wall clock less the time since began, and when that was measured.
	difference, setAt atomic.Int64
	highWater         highWater
}

func (c *clock) start() {
	c.began = time.Now()
	c.difference.Store(c.began.UnixNano())
	c.highWater.set(0)
}

func (c *clock) now() int64 {
	if c.injected != nil {
		return c.injected().UnixMicro()
	}
	elapsed := int64(time.Since(c.began))
	if uint64(elapsed-c.setAt.Load()) < uint64(setEvery) {
		return (elapsed + c.difference.Load()) / 1000
	}
	now := time.Now()
	elapsed = int64(now.Sub(c.began))
	c.difference.Store(now.UnixNano() - elapsed)
	c.setAt.Store(elapsed)
	return now.UnixMicro()
}
