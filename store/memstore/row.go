package memstore

import (
	"math"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// A row is one caller's ID, then its state in each limit of a group: End, Count
// and, if the algorithm needs it, Aux. A minute and a day take 48 bytes.
type row []int64

const (
	idWords = 2
	// changedBit, spare in a row's first End, says that the journal lists the row.
	changedBit = 1 << 62
)

func (r row) end(offset int) int64 { return r[offset] &^ changedBit }

func (r row) id() store.Caller { return store.Caller{Hi: uint64(r[0]), Lo: uint64(r[1])} }

func (r row) vacant() bool { return r[0]|r[1] == 0 }

// A column is one limit's place in the rows of a layout.
type column struct {
	layout *layout
	offset int
	hasAux bool
}

func (c column) load(r row) store.State {
	s := store.State{End: r.end(c.offset), Count: r[c.offset+1]}
	if c.hasAux {
		s.Aux = r[c.offset+2]
	}
	return s
}

func (c column) save(r row, s store.State) {
	r[c.offset], r[c.offset+1] = r[c.offset]&changedBit|s.End, s.Count
	if c.hasAux {
		r[c.offset+2] = s.Aux
	}
}

// A layout is the shape of a group's rows.
type layout struct {
	index   int // of its table in each shard
	stride  int // words in a row
	limits  []store.Limit
	columns []column
	durable bool // some limit is not concurrent, and so worth saving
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
	for _, c := range l.columns {
		end = max(end, r.end(c.offset))
	}
	return end
}

// weight returns r's highest count. Requests in flight outweigh any count,
// since they still have their slots to give back.
func (l *layout) weight(r row, now int64) (weight int64) {
	for i, c := range l.columns {
		state, rule := c.load(r), &l.limits[i].Rule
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
