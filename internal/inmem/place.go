package inmem

import (
	"math/bits"
	"sync"

	"github.com/cupo/cupo/store"
)

// A caller's ID is a SHA-256 of its key, which costs more than a whole decision.
// So a row is placed by the charge's Hint, a cheap hash of the key itself, and
// the ID is needed only when the row is made.
//
// A row without a hint, as of an address or from a state file, is placed by its
// ID, and moves when its key first comes. A command that has only the ID of a
// hinted row must search for it.

// A place is where a caller's rows are.
type place struct {
	shard *shard
	tag   tag
}

func (s *Store) placeOf(c *store.Charge) place {
	if c.Hint == (store.Hint{}) {
		return s.placeOfID(c.Caller)
	}
	return place{&s.shards[c.Hint.B&uint64(len(s.shards)-1)], tagOf(c.Hint.A)}
}

// placeOfID uses a seed, so that callers, who choose their own keys and
// addresses, cannot choose their place. A table takes the hash's high bits.
func (s *Store) placeOfID(id store.Caller) place {
	hi, lo := bits.Mul64(id.Hi^s.seed[0], id.Lo^s.seed[1])
	hi, lo = bits.Mul64(hi^lo, 0x9e3779b97f4a7c15)
	return place{&s.shards[(hi^lo)&uint64(len(s.shards)-1)], tagOf(hi ^ lo)}
}

func (p place) hint() store.Hint { return store.Hint{A: uint64(p.tag), B: uint64(p.shard.index)} }

// gather moves all the rows that are placed by a caller's ID to its hinted place.
// Both shards are locked.
func (s *Store) gather(id store.Caller, to place) {
	from := s.placeOfID(id)
	from.shard.departures++
	for i := range from.shard.tables {
		t := &from.shard.tables[i]
		if of, gone := t.gone[id]; gone && of == from.tag {
			// The journal reads shards in any order, so all news of a caller must be in one.
			delete(t.gone, id)
			s.journal.listGone(to.shard.table(t.layout), name{to.tag, id})
		}
		if r, slot := t.find(name{from.tag, id}); r != nil {
			l, moved := t.layout, append(make(row, 0, 16), r...)
			moved[0] = int64(to.tag)
			s.remove(t, slot)
			l.hinted.Store(true)
			s.insert(to.shard, to.shard.table(l), moved)
		}
	}
}

// mayBeHinted reports whether a row that is not at its ID's place may be at another.
func (l *layout) mayBeHinted(id store.Caller) bool {
	return id.IsHash() && (l.filling.Load() || l.hinted.Load())
}

// search returns the hint that places a caller's row in a limit's layout, or zero.
// It reads every row of the layout, a shard at a time.
func (c *Counters) search(limit int, id store.Caller) (hint store.Hint) {
	s := c.binding().store
	if hint = s.hints.get(id); hint != (store.Hint{}) {
		return hint
	}
	for sh, column := range c.shards(limit) {
		t := sh.table(column.layout)
		found := t.gone[id]
		for r := range t.all {
			if r.id() == id {
				found = r.tag()
				break
			}
		}
		if at := (place{sh, found}); found != 0 {
			return s.hints.put(id, at, s.placeOfID(id))
		}
	}
	return hint
}

// hints remembers some hinted places, since commands ask about the same few callers again and again.
type hints struct {
	mu   sync.Mutex
	byID map[store.Caller]store.Hint
}

const maxHints = 1 << 14

func (h *hints) get(id store.Caller) store.Hint {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id]
}

// put returns the hint for a place, which is zero if that is the ID's own.
func (h *hints) put(id store.Caller, at, own place) store.Hint {
	if at == own {
		return store.Hint{}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID == nil || len(h.byID) == maxHints {
		h.byID = map[store.Caller]store.Hint{}
	}
	h.byID[id] = at.hint()
	return at.hint()
}
