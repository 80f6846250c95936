package inmem

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

func TestSuite(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) store.Store { return New(WithClock(now)) })
}

var minuteAndHour = []store.Limit{
	{Key: "minute", Rule: store.Rule{Window: 60 * meter.Second}},
	{Key: "hour", Rule: store.Rule{Algorithm: meter.Anchored, Window: 3600 * meter.Second}},
}

func id(n int) store.Caller { return store.Caller{Hi: 1, Lo: uint64(n)} }

func both(who int, cost int64) []store.Charge {
	return []store.Charge{{Caller: id(who), Quota: 100, Cost: cost}, {Limit: 1, Caller: id(who), Quota: 1000, Cost: cost}}
}

func decide(t *testing.T, c store.Counters, charges []store.Charge) []store.Charge {
	if _, err := c.Decide(t.Context(), charges); err != nil {
		t.Fatal(err)
	}
	return charges
}

func open(t *testing.T, options ...Option) (*Store, *Counters) {
	s := New(options...)
	t.Cleanup(func() { _ = s.Close() })
	return s, s.Bind(minuteAndHour).(*Counters)
}

func TestTableAgreesWithAMap(t *testing.T) {
	s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(5000))
	random, want := rand.New(rand.NewPCG(1, 1)), map[int]int64{}
	for range 30_000 {
		who := random.IntN(3000)
		charges := both(who, 1)
		if want[who]++; random.IntN(3) == 0 {
			charges[0].Mode, charges[1].Mode = store.Clear, store.Clear
			delete(want, who)
		}
		if got := decide(t, c, charges)[1].Used; got != want[who] {
			t.Fatalf("caller %d used %d, want %d", who, got, want[who])
		}
	}
	if got := s.Stats(); got != (Stats{Callers: int64(len(want))}) {
		t.Errorf("stats = %+v, want %d callers", got, len(want))
	}
}

func TestFloodSparesHeavyCallersAndAdmitsNewOnes(t *testing.T) {
	const size, heavy, flood = 10_000, 9_900, 30_000
	s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(size))
	for who := range heavy {
		decide(t, c, both(who, 50))
	}
	for who := range flood {
		if !store.Admitted(decide(t, c, both(heavy+who, 1))) {
			t.Fatal("a new caller was locked out")
		}
	}
	for who := range heavy {
		if used := decide(t, c, both(who, 1))[0].Used; used != 51 {
			t.Fatalf("heavy caller %d has used %d, want 51", who, used)
		}
	}
	if got, want := s.Stats(), (Stats{size, heavy + flood - size}); got != want {
		t.Errorf("stats = %+v, want %+v", got, want)
	}
}

func TestEndedWindowsAreFreedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := open(t)
		for who := range 1000 {
			decide(t, c, both(who, 1)[:1+who%2])
		}
		for _, step := range []struct {
			wait    time.Duration
			callers int64
		}{{59 * time.Second, 1000}, {time.Minute, 500}, {time.Hour, 0}} {
			synctest.Sleep(step.wait)
			if got := s.Stats().Callers; got != step.callers {
				t.Fatalf("%d callers, want %d", got, step.callers)
			}
		}
		if s.sweeper.timer.Stop() {
			t.Error("an empty store still has a timer running")
		}
	})
}

func TestFreedWindowStaysShutWhenTheClockStepsBack(t *testing.T) {
	var clock storetest.Clock
	s, c := open(t, WithClock(clock.Now))
	decide(t, c, both(1, 100)[:1])
	clock.Advance(time.Minute)
	s.sweep()
	clock.Advance(-time.Second)
	decide(t, c, both(1, 100)[:1]) // spends the second minute
	clock.Advance(time.Second)
	if store.Admitted(decide(t, c, both(1, 1)[:1])) {
		t.Error("two minutes admitted more than two quotas")
	}
}

func TestACallerWithTwoWindowsTakesAtMost76Bytes(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	const callers = 100_000
	before := heap()
	s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(2*callers))
	for who := range callers {
		decide(t, c, both(who, 1))
	}
	if each := (heap() - before) / callers; each > 76 {
		t.Errorf("%d bytes for each caller", each)
	}
	runtime.KeepAlive(s)
}
