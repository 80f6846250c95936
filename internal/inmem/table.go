package inmem

import (
	"math/bits"
	"slices"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

// A table holds one shard's rows of one layout, open-addressed with linear
// probing. The zero table is empty.
type table struct {
	words         []int64
	stride, slots int
	layout        *layout

	rows   int
	room   int // rows that it holds before it must be rebuilt
	newest tag
	// changed lists the rows that were written since the journal was last read, and
	// gone those that were removed.
	changed []name
	gone    map[store.Caller]tag
}

// A name finds a row in its table. With a zero id, the tag alone does.
type name struct {
	tag tag
	id  store.Caller
}

func (t *table) row(slot int) row { return t.words[slot*t.stride:][:t.stride] }

func (t *table) home(of tag) int {
	slot, _ := bits.Mul64(uint64(of), uint64(t.slots))
	return int(slot)
}

func (t *table) next(slot int) int {
	if slot++; slot == t.slots {
		return 0
	}
	return slot
}

// find returns a row and its slot or, if there is none, nil and the vacant slot where it belongs.
func (t *table) find(n name) (row, int) {
	if t.slots == 0 {
		return nil, 0
	}
	for slot := t.home(n.tag); ; slot = t.next(slot) {
		switch word := t.words[slot*t.stride]; {
		case tag(word&^listedBit) == n.tag:
			if r := t.row(slot); n.id == (store.Caller{}) || n.id == r.id() {
				return r, slot
			}
		case word == 0:
			return nil, slot
		}
	}
}

// add copies in a row that is not there yet. The table must have room.
func (t *table) add(r row) row {
	_, slot := t.find(name{r.tag(), r.id()})
	copy(t.row(slot), r)
	t.rows++
	return t.row(slot)
}

// remove vacates a slot, and closes the gap so that no probe ends early.
func (t *table) remove(gap int) {
	behind := func(from, to int) int { return (to - from + t.slots) % t.slots }
	for slot := t.next(gap); !t.row(slot).vacant(); slot = t.next(slot) {
		if home := t.home(t.row(slot).tag()); behind(home, slot) >= behind(gap, slot) {
			copy(t.row(gap), t.row(slot))
			gap = slot
		}
	}
	clear(t.row(gap))
	t.rows--
}

// all yields the rows.
func (t *table) all(yield func(row) bool) {
	for slot := range t.slots {
		if r := t.row(slot); !r.vacant() && !yield(r) {
			return
		}
	}
}

// survey counts the rows that have not ended, and says when the first of them will.
func (t *table) survey(now int64) (live int, due int64) {
	due = meter.Forever
	for r := range t.all {
		if end := t.layout.end(r); end > now {
			live, due = live+1, min(due, end)
		}
	}
	return live, due
}

// rebuild drops the rows that have ended, and makes room for at least the given
// number. Shards fill alike, so each grows by its own step, or all would grow at once.
func (t *table) rebuild(rows int, now int64, shard int) {
	old := *t
	t.words, t.slots, t.rows, t.room = nil, 0, 0, 0
	if rows > 0 {
		// Small tables are sparse, for speed. Large ones stay about 72 to 88% full, for memory.
		slots, fullest := max(2*rows, 8), 70
		if rows > 256 {
			slots, fullest = rows*100/(72+shard%7), 88
		}
		t.words = slices.Grow(t.words, slots*t.stride) // rounds up to what is really allocated
		t.slots = cap(t.words) / t.stride
		t.words, t.room = t.words[:t.slots*t.stride], t.slots*fullest/100
	}
	for r := range old.all {
		if t.layout.end(r) > now {
			t.add(r)
		}
	}
}
