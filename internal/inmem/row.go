package inmem

import (
	"math"
	"sync/atomic"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

// A row is one caller's counters in a group of limits. It has a tag, which is the
// hash that places it; the caller's ID; and for each limit End, Count and, if the
// algorithm needs it, Aux. A minute and a day take 56 bytes.
type row []int64

const (
	headWords = 3
	// listedBit, in the tag's word, says that the journal lists the row as changed.
	listedBit = 1
)

// A tag is never zero, which is a vacant slot, and leaves listedBit free.
type tag uint64

func tagOf(hash uint64) tag { return tag(max(hash&^listedBit, 2)) }

func (r row) tag() tag { return tag(r[0] &^ listedBit) }

func (r row) id() store.Caller { return store.Caller{Hi: uint64(r[1]), Lo: uint64(r[2])} }

func (r row) vacant() bool { return r[0] == 0 }

func (r row) listed() bool { return r[0]&listedBit != 0 }

// A column is one limit's place in the rows of a layout.
type column struct {
	layout *layout
	offset int
	hasAux bool
}

func (c *column) end(r row) int64 { return r[c.offset] }

func (c *column) load(r row) store.State {
	s := store.State{End: r[c.offset], Count: r[c.offset+1]}
	if c.hasAux {
		s.Aux = r[c.offset+2]
	}
	return s
}

// save reports whether the state has changed.
func (c *column) save(r row, s store.State) (changed bool) {
	changed = r[c.offset+1] != s.Count || r[c.offset] != s.End
	r[c.offset], r[c.offset+1] = s.End, s.Count
	if c.hasAux {
		changed = changed || r[c.offset+2] != s.Aux
		r[c.offset+2] = s.Aux
	}
	return changed
}

// A layout is the shape of a group's rows.
type layout struct {
	index   int // of its table in each shard
	stride  int // words in a row
	limits  []store.Limit
	columns []column
	durable bool // some limit is not concurrent, and so worth saving
	// hinted says that some row has been placed by a hint, and filling that such
	// rows may still be on their way from an older layout.
	hinted, filling atomic.Bool
}

func (l *layout) add(limit store.Limit) column {
	c := column{l, l.stride, limit.Rule.Algorithm.UsesAux()}
	l.limits, l.columns = append(l.limits, limit), append(l.columns, c)
	l.durable = l.durable || limit.Rule.Algorithm != meter.Concurrent
	l.stride += 2
	if c.hasAux {
		l.stride++
	}
	return c
}

// end returns when all of r's windows have ended.
func (l *layout) end(r row) (end int64) {
	for i := range l.columns {
		end = max(end, l.columns[i].end(r))
	}
	return end
}

// weight returns r's highest count. Requests in flight outweigh any count,
// since they still have their slots to give back.
func (l *layout) weight(r row, now int64) (weight int64) {
	for i := range l.columns {
		state, rule := l.columns[i].load(r), &l.limits[i].Rule
		if state.End <= now {
			continue
		}
		if rule.Algorithm == meter.Concurrent {
			return math.MaxInt64
		}
		m := rule.At(state, now, 0, 0)
		weight = max(weight, m.Used())
	}
	return weight
}
