package inmem

import (
	"sync"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
)

// sweepDelay lets one sweep free many windows, and lets callers who come back
// soon keep their rows.
const sweepDelay = 10 * time.Second

// A sweeper has one timer, set for when the first row ends.
type sweeper struct {
	mu      sync.Mutex
	timer   *time.Timer
	due     int64
	stopped bool
}

func (w *sweeper) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	if w.timer != nil {
		w.timer.Stop()
	}
}

// sweepAfter makes sure that a sweep follows the instant due.
func (s *Store) sweepAfter(due, now int64) {
	w := &s.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped || due >= w.due {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.due = due
	w.timer = time.AfterFunc(time.Duration(max(due-now, 0))*time.Microsecond+sweepDelay, s.sweep)
}

// sweep frees the rows that have ended, one shard at a time.
func (s *Store) sweep() {
	s.sweeper.mu.Lock()
	s.sweeper.due = meter.Forever
	s.sweeper.mu.Unlock()
	if s.clock.highWater.farAbove(s.clock.now()) {
		s.rewind()
	}
	for i := range s.shards {
		sh := &s.shards[i]
		sh.Lock()
		now := s.clock.now()
		if sh.due <= now {
			s.clock.highWater.raise(now)
			sh.latest = max(sh.latest, now)
			s.sweepShard(sh)
		}
		s.sweepAfter(sh.due, now)
		sh.Unlock()
	}
	s.narrow()
	s.journal.wake()
}

func (s *Store) sweepShard(sh *shard) {
	sh.due, sh.lowest = meter.Forever, 0
	for i := range sh.tables {
		t := &sh.tables[i]
		live, due := t.survey(sh.latest)
		sh.due = min(sh.due, due)
		if live < t.rows || live < t.room/4 {
			s.callers.Add(int64(live - t.rows))
			t.rebuild(live, sh.latest, int(sh.index))
		}
	}
}
