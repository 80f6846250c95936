package inmem

import (
	"math"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

func used(t *testing.T, c store.Counters, who int) int64 {
	return decide(t, c, []store.Charge{{Limit: 1, Caller: id(who), Quota: 1000, Cost: 1, Mode: store.Adjust}})[0].Used
}

func TestEvictionFindsTheOneLightCallerAmongHeavyOnes(t *testing.T) {
	const full = 1000
	_, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(full))
	decide(t, c, both(0, 1))
	for who := 1; who < full; who++ {
		decide(t, c, both(who, 50))
	}
	decide(t, c, both(full, 1))
	if got := used(t, c, 0); got != 0 {
		t.Error("a heavy caller was forgotten in place of the light one")
	}
}

func TestEvictionTakesEndedRowsFirstAndSlotsLast(t *testing.T) {
	var clock storetest.Clock
	s := New(WithClock(clock.Now), WithMaxCallers(2))
	defer s.Close()
	c := s.Bind([]store.Limit{
		{Key: "busy", Group: "slots", Rule: store.Rule{Algorithm: meter.Concurrent}},
		{Key: "hour", Group: "counts", Rule: minuteAndHour[1].Rule},
		{Key: "unused", Group: "empty", Rule: minuteAndHour[1].Rule},
	})
	slot := func() store.Charge { return decide(t, c, []store.Charge{{Caller: id(0), Quota: 1, Cost: 1}})[0] }
	slot()
	decide(t, c, []store.Charge{{Limit: 2, Caller: id(0), Quota: 1, Cost: 1, Mode: store.Adjust}}) // leaves a table with no slots
	decide(t, c, both(1, 50)[1:])
	clock.Advance(2 * time.Hour)
	decide(t, c, both(2, 50)[1:])
	if got := s.Stats(); got != (Stats{Callers: 2}) {
		t.Errorf("stats = %+v; a row that had ended is no eviction", got)
	}
	decide(t, c, both(3, 50)[1:])
	if !slot().Refused || s.Stats().Evictions != 1 {
		t.Errorf("a request in flight lost its slot; stats = %+v", s.Stats())
	}
}

func TestAFullStoreTakesACallerIntoAnEmptyShard(t *testing.T) {
	s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(2*shardSize))
	newcomer := 0
	for who := 1; s.Stats().Callers < 2*shardSize; who++ {
		if s.placeOfID(id(who)).shard != s.placeOfID(id(newcomer)).shard {
			decide(t, c, both(who, 1))
		}
	}
	if decide(t, c, both(newcomer, 1)); used(t, c, newcomer) != 1 {
		t.Error("the caller was not counted")
	}
}

func TestAStoreWithNoBoundStartsSmall(t *testing.T) {
	unbounded, _ := open(t, WithMaxCallers(math.MaxInt))
	if usual, _ := open(t); len(unbounded.shards) != len(usual.shards) {
		t.Errorf("it has %d shards, want %d", len(unbounded.shards), len(usual.shards))
	}
}

func TestNobodyIsAmongTheHeaviestZero(t *testing.T) {
	_, c := open(t)
	if decide(t, c, both(1, 1)); len(c.Heaviest(1, 0)) != 0 {
		t.Error("got some callers")
	}
}

func TestASmallStepBackDoesNotReopenAWindow(t *testing.T) {
	var clock storetest.Clock
	_, c := open(t, WithClock(clock.Now), WithMaxCallers(10)) // one shard
	clock.Advance(50 * time.Second)
	decide(t, c, both(1, 100))
	clock.Advance(20 * time.Second)
	decide(t, c, both(1, 100))
	clock.Advance(-20 * time.Second)
	if got := decide(t, c, both(2, 1))[0].Reset - clock.Now().UnixMicro(); got != 70*meter.Second {
		t.Errorf("a new caller's minute ends in %d µs, want the one that the store had reached", got)
	}
}

func TestADecisionMayHaveNoChargesOrMany(t *testing.T) {
	s, _ := open(t)
	var limits []store.Limit
	var charges []store.Charge
	for i, key := range []string{"a", "b", "c", "d", "e", "f"} {
		limits = append(limits, store.Limit{Key: key, Group: "wide", Rule: minuteAndHour[1].Rule})
		charges = append(charges, store.Charge{Limit: i, Caller: id(1), Quota: 9, Cost: 1})
	}
	c := s.Bind(limits)
	decide(t, c, nil)
	if got := decide(t, c, decide(t, c, charges))[5].Used; got != 2 {
		t.Errorf("used %d, want 2", got)
	}
}

func TestSlotsAreNotJournaled(t *testing.T) {
	s, _ := open(t, WithJournal(), WithMaxCallers(10))
	c := s.Bind([]store.Limit{{Key: "busy", Group: "slots", Rule: store.Rule{Algorithm: meter.Concurrent}}})
	for _, mode := range []store.Mode{store.Enforce, store.Clear} {
		decide(t, c, []store.Charge{{Caller: id(1), Quota: 1, Cost: 1, Mode: mode}})
		s.Journal().Read(0, false, func(r Record) { t.Errorf("mode %d listed %+v", mode, r) })
	}
}

func TestARowWithNoRequestInFlightWeighsOnlyItsCounts(t *testing.T) {
	l := &layout{stride: headWords}
	l.add(store.Limit{Rule: store.Rule{Algorithm: meter.Concurrent}})
	if got := l.weight(newRow(nil, l, tagOf(0), id(1)), 1); got != 0 {
		t.Errorf("it weighs %d", got)
	}
}

func TestASweepFollowsTheClockBackInAnIdleStore(t *testing.T) {
	var clock storetest.Clock
	s, c := open(t, WithClock(clock.Now))
	decide(t, c, both(1, 1))
	clock.Advance(-24 * time.Hour)
	s.sweep()
	clock.Advance(2 * time.Hour)
	if s.sweep(); s.Stats().Callers != 0 {
		t.Error("a row outlived its hour")
	}
}
