package inmem

import (
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

// longestHold is the longest step back that counters wait out, which grants
// nothing. To wait out a longer one would lock callers out, so the counts are
// carried back to the new time instead.
const longestHold = 60 * meter.Second

// A clock that reads before 1990 has not been set since its machine started. It
// is waited for too: counts carried back there would all end once it is set.
const unsetBefore = 631_152_000 * meter.Second

// A highWater is the latest time that a store has seen, to within a second, so
// that decisions seldom write it.
type highWater struct{ atomic.Pointer[sighting] }

type sighting struct {
	instant int64
	when    time.Time // on the monotonic clock, which never steps
}

func (h *highWater) set(now int64) { h.Store(&sighting{now, time.Now()}) }

func (h *highWater) raise(now int64) {
	for seen := h.Load(); now >= seen.instant+meter.Second; seen = h.Load() {
		h.CompareAndSwap(seen, &sighting{now, time.Now()})
	}
}

// farAbove reports whether the clock has stepped back too far to be waited for.
func (h *highWater) farAbove(now int64) bool {
	return h.Load().instant-now > longestHold && now >= unsetBefore
}

// projected returns what the clock would say had it not stepped, so that the
// time for which a store was idle counts as served.
func (h *highWater) projected() int64 {
	seen := h.Load()
	return seen.instant + time.Since(seen.when).Truncate(time.Second).Microseconds()
}

// keepsUp reports whether now is in about the same second as the shard's last
// decision, so that the store has nothing to learn from it.
func (sh *shard) keepsUp(now int64) bool { return now>>20 == sh.latest>>20 }

// follow takes note of the time. It reports false if a rewind must come first.
func (s *Store) follow(now int64) bool {
	s.clock.highWater.raise(now)
	return !s.clock.highWater.farAbove(now)
}

// rewind carries every count back to the present, if the clock has stepped far
// back. It stops all decisions, so that none sees counters from both times.
func (s *Store) rewind() {
	for i := range s.shards {
		s.shards[i].Lock()
		defer s.shards[i].Unlock()
	}
	now, from := s.clock.now(), s.clock.highWater.projected()
	if !s.clock.highWater.farAbove(now) { // another goroutine came first
		return
	}
	for i := range s.shards {
		from = max(from, s.shards[i].latest)
	}
	for i := range s.shards {
		sh := &s.shards[i]
		for j := range sh.tables {
			sh.tables[j].carryBack(from, now)
		}
		sh.latest = now
		s.sweepShard(sh)
		s.sweepAfter(sh.due, now)
	}
	s.clock.highWater.set(now)
	s.rewinds.Add(1)
	s.journal.wake()
}

func (t *table) carryBack(from, to int64) {
	for r := range t.all {
		for i, c := range t.layout.columns {
			c.save(r, carryBack(&t.layout.limits[i].Rule, c.load(r), from, to))
		}
	}
}

// carryBack returns a state as it stands once the clock has stepped back from
// one instant to another. What was in use stays in use, so a jump ahead and back
// gains a caller only the window that the jump ahead opened.
func carryBack(rule *store.Rule, s store.State, from, to int64) store.State {
	// Slots have no window, and a state file may not have said what a calendar limit's is.
	if s.End <= to || rule.Algorithm == meter.Concurrent || rule.Window <= 0 && rule.Calendar == 0 {
		return s
	}
	end := s.End - (from - to) // as long to wait as before
	switch rule.Algorithm {
	case meter.Fixed:
		if !rule.OwnStart {
			_, end = rule.Span(to)
		} else if s.End <= to+meter.LongestMonth { // a state does not say on which day it began
			return s
		}
	case meter.Sliding:
		_, end = rule.Span(to)
		end += rule.Window
	case meter.Anchored:
		if opened := s.End - rule.Window; opened <= to {
			return s
		}
	default: // a bucket does not say when it was charged
	}
	switch {
	case s.End <= end: // its window holds the new time too
		return s
	case s.End <= from:
		return store.State{}
	case rule.Algorithm == meter.Sliding:
		m := rule.At(s, from, 0, 0)
		s = m.State()
	}
	s.End = end
	return s
}
