package redisstore

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/cupo/cupo/store"
)

func TestATableActsAsAMap(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	got, want := new(table), map[counterID]entry{}
	for _, percentSet := range []int{90, 50, 2} { // it grows, churns and shrinks
		for step := range int64(50_000) {
			id := counterID{limitID{1, byte(random.IntN(3))}, store.Caller{Lo: random.Uint64N(4000)}}
			wanted, kept := want[id]
			if e, known := got.get(id); e != wanted || known != kept {
				t.Fatalf("%v: got %v, %v; want %v, %v", id, e, known, wanted, kept)
			}
			if random.IntN(100) < percentSet {
				want[id] = entry{seen: step}
				got.set(id, want[id])
			} else {
				delete(want, id)
				got.remove(id)
			}
		}
		all, rows := map[counterID]entry{}, 0
		for n := range pages {
			maps.Insert(all, got.page(n))
			rows += len(got.pages[n].rows)
		}
		if !maps.Equal(all, want) || got.size != int64(len(want)) || rows > 8*(len(want)+pages) {
			t.Fatalf("it yields %d counters and counts %d, in %d rows; want %d", len(all), got.size, rows, len(want))
		}
	}
}
