package inmem

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

// The ways in which a charge can name the caller who has a key.
const (
	byID = iota
	byBoth
	byHint
)

func keyed(key, how int, mode store.Mode) []store.Charge {
	text := strconv.Itoa(key)
	c := store.Charge{Caller: caller.Hash(text), Hint: caller.HintOf(text), Quota: 1e9, Cost: 1, Mode: mode}
	switch how {
	case byID:
		c.Hint = store.Hint{}
	case byHint:
		c.Caller = store.Caller{}
	}
	other := c
	other.Limit = 1
	return []store.Charge{c, other}
}

func ask(c store.Counters, key, how int, mode store.Mode) []store.Charge {
	charges := keyed(key, how, mode)
	c.(*Counters).DecideForKey(strconv.Itoa(key), charges)
	return charges
}

// A copy is what a reader of the journal has.
type journalCopy map[store.Caller]int64

func (saved journalCopy) read(j *Journal, part int, whole bool) {
	j.Read(part, whole, func(r Record) {
		for i, limit := range r.Limits {
			if limit.Key != "hour" {
				continue
			}
			if saved[r.Caller] = r.States[i].Count; r.States[i].Count == 0 {
				delete(saved, r.Caller)
			}
		}
	})
}

func TestACallerHasOneRowHoweverItIsNamed(t *testing.T) {
	for seed := range uint64(40) {
		s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(4*shardSize), WithJournal())
		random, want, saved := rand.New(rand.NewPCG(seed, 1)), journalCopy{}, journalCopy{}
		for step := range 600 {
			key, mode := random.IntN(60), []store.Mode{store.Enforce, store.Enforce, store.Adjust, store.Clear}[random.IntN(4)]
			id := caller.Hash(strconv.Itoa(key))
			switch mode {
			case store.Enforce:
				want[id]++
			case store.Clear:
				delete(want, id)
			}
			if got := ask(c, key, random.IntN(3), mode)[1]; got.Used != want[id] || got.Caller != id {
				t.Fatalf("seed %d: caller %v has used %d, want %v and %d", seed, got.Caller, got.Used, id, want[id])
			}
			if random.IntN(40) == 0 {
				saved.read(s.Journal(), random.IntN(4), false)
			}
			if step%200 == 100 {
				s.Bind(append([]store.Limit{{Key: strconv.Itoa(step), Rule: store.Rule{Window: meter.Second}}}, minuteAndHour...))
			}
		}
		for _, part := range random.Perm(4) {
			saved.read(s.Journal(), part, false)
		}
		if !maps.Equal(saved, want) || s.Stats().Callers != int64(len(want)) {
			t.Fatalf("seed %d: %d callers are kept and %d saved, want %d", seed, s.Stats().Callers, len(saved), len(want))
		}
	}
}

// Or a later change of policy could join two rows that are in different shards.
func TestAKeyTakesAlongItsRowsOfEveryGroup(t *testing.T) {
	s := New(WithClock(new(storetest.Clock).Now))
	defer s.Close()
	apart := []store.Limit{minuteAndHour[0], minuteAndHour[1]}
	apart[1].Group = "other"
	c := s.Bind(apart)
	decide(t, c, keyed(1, byID, store.Enforce))
	decide(t, c, keyed(1, byBoth, store.Enforce)[:1])
	if got := ask(s.Bind(minuteAndHour), 1, byHint, store.Adjust); got[0].Used != 2 || got[1].Used != 1 {
		t.Errorf("used %d and %d, want 2 and 1", got[0].Used, got[1].Used)
	}
}

func TestNoCountIsLostWhileRowsAreMadeAndMoved(t *testing.T) {
	const keys, workers = 1500, 4
	s, c := open(t, WithClock(new(storetest.Clock).Now), WithMaxCallers(8*shardSize), WithJournal())
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for key := range keys {
				ask(c, key, (key+worker)%3, store.Enforce)
			}
		})
	}
	saved := journalCopy{}
	for i := range 80 {
		saved.read(s.Journal(), i%8, i%3 == 0)
		c.Heaviest(0, 1)
	}
	all.Wait()
	for part := range 8 {
		saved.read(s.Journal(), part, false)
	}
	for key := range keys {
		if got := ask(c, key, byHint, store.Adjust)[1]; got.Used != workers || saved[got.Caller] != workers {
			t.Fatalf("key %d has used %d, and %d is saved; want %d", key, got.Used, saved[got.Caller], workers)
		}
	}
}

func TestASearchThatFoundNothingIsRepeatedIfTheKeyCameMeanwhile(t *testing.T) {
	_, c := open(t, WithClock(new(storetest.Clock).Now))
	ask(c, 1, byBoth, store.Enforce)
	d := decision{charges: keyed(2, byID, store.Enforce)}
	if _, done := d.try(c); done {
		t.Fatal("it did not search")
	}
	ask(c, 2, byBoth, store.Enforce)
	for done := false; !done; {
		_, done = d.try(c)
	}
	if used := d.charges[1].Used; used != 2 {
		t.Errorf("used %d, want 2", used)
	}
}

func TestRowsWithOneTagAreToldApartByID(t *testing.T) {
	_, c := open(t, WithClock(new(storetest.Clock).Now))
	first, second := keyed(1, byBoth, store.Enforce), keyed(2, byBoth, store.Enforce)
	second[0].Hint, second[1].Hint = first[0].Hint, first[0].Hint
	if decide(t, c, first); decide(t, c, second)[0].Used != 1 {
		t.Error("they share a count")
	}
}
