package inmem

import (
	"sync"

	"github.com/cupo/cupo/store"
)

// A shard holds some callers' rows under one lock. It fills a cache line.
type shard struct {
	sync.Mutex
	tables []table // by layout
	// latest is the last instant seen here. Only a rewind takes time back past
	// it, or a clock that stepped back would open a freed window again.
	latest  int64
	due     int64 // no row ends before this
	lowest  int64 // the lightest weight that the last full search for a victim found
	version int32 // of the schema that its tables follow
	index   uint16
	// departures counts the callers with IDs of this shard that were given a hinted row.
	departures uint16
}

func (sh *shard) table(l *layout) *table {
	if l.index >= len(sh.tables) {
		sh.tables = append(sh.tables, make([]table, l.index+1-len(sh.tables))...)
	}
	t := &sh.tables[l.index]
	if t.layout == nil {
		t.layout, t.stride = l, l.stride
	}
	return t
}

// insert copies a new row into a table, and makes way for it if the store is full.
func (s *Store) insert(sh *shard, t *table, r row) {
	if s.callers.Add(1) > s.maxCallers {
		s.evict(sh, t.layout.weight(r, sh.latest))
	}
	s.reserve(sh, t, 1)
	delete(t.gone, r.id())
	s.journal.list(t, t.add(r))
	t.newest = r.tag()
	if end := t.layout.end(r); end < sh.due {
		sh.due = end
		s.sweepAfter(end, sh.latest)
	}
}

// reserve makes room in a table for n more rows.
func (s *Store) reserve(sh *shard, t *table, n int) {
	if t.rows+n > t.room {
		// A bucket's row ends as soon as it is full again, and its caller may well be back.
		lately := sh.latest - sweepDelay.Microseconds()
		live, _ := t.survey(lately)
		s.callers.Add(int64(live - t.rows))
		t.rebuild(live+n, lately, int(sh.index))
	}
}

func (s *Store) remove(t *table, slot int) {
	t.remove(slot)
	s.callers.Add(-1)
}

// newRow appends to space a row that counts nothing.
func newRow(space row, l *layout, of tag, id store.Caller) row {
	return append(append(space, int64(of), int64(id.Hi), int64(id.Lo)), make(row, l.stride-headWords)...)
}
