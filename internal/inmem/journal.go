package inmem

import (
	"maps"
	"slices"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

// A Journal lets one reader keep a copy of a store, at a cost that follows what
// changes. The store is read in parts, so that no decision waits for long.
type Journal struct {
	store   *Store
	changed chan struct{}
	states  []store.State
}

// A Record is one caller's states in a group of limits. Its slices are only
// valid during the call that receives it.
type Record struct {
	// Group numbers Limits: within a store, equal numbers mean equal lists.
	Group  int
	Limits []store.Limit
	Caller store.Caller
	// States are all zero for a caller who is gone. Concurrent limits' always are.
	States []store.State
}

// WithJournal makes the store list its changes, for [Store.Journal].
func WithJournal() Option {
	return func(s *Store) { s.journal = &Journal{store: s, changed: make(chan struct{}, 1)} }
}

// Journal returns the store's journal, or nil unless it was made [WithJournal].
func (s *Store) Journal() *Journal { return s.journal }

// Changed receives when there is something new to read, or windows have been freed.
func (j *Journal) Changed() <-chan struct{} { return j.changed }

// Parts returns the number of parts that Read takes.
func (j *Journal) Parts() int { return len(j.store.shards) }

// Read visits the callers of one part that have changed since it was last read.
// If whole is set it visits all the others too. visit must not use the store.
// It returns the latest instant that the part has seen, for [Journal.Resume].
func (j *Journal) Read(part int, whole bool, visit func(Record)) (latest int64) {
	sh := &j.store.shards[part]
	sh.Lock()
	defer sh.Unlock()
	for i := range sh.tables {
		t := &sh.tables[i]
		for id := range t.gone {
			visit(j.record(t.layout, id, nil))
		}
		for _, n := range t.changed {
			if r, _ := t.find(n); r != nil && r.listed() {
				if r[0] &^= listedBit; !whole {
					visit(j.record(t.layout, n.id, r))
				}
			}
		}
		t.changed, t.gone = nil, nil
		if whole && t.rows > 0 && t.layout.durable {
			for r := range t.all {
				visit(j.record(t.layout, r.id(), r))
			}
		}
	}
	return sh.latest
}

// Resume tells a store that has been restored from a copy how far the clock had
// run there, so that a step back between two processes is like one within a process.
func (j *Journal) Resume(latest int64) {
	s := j.store
	for i := range s.shards {
		sh := &s.shards[i]
		sh.Lock()
		sh.latest = max(sh.latest, latest)
		sh.Unlock()
	}
	s.clock.highWater.raise(latest)
	s.rewind()
}

// Rewinds counts the times that the counts were carried back after the clock.
// Each outdates all that was read before it, and lists no change.
func (j *Journal) Rewinds() int64 { return j.store.rewinds.Load() }

// Shelves returns the names of the store's shelves.
func (j *Journal) Shelves() []string {
	j.store.mu.Lock()
	defer j.store.mu.Unlock()
	return slices.Collect(maps.Keys(j.store.shelves))
}

func (j *Journal) record(l *layout, id store.Caller, r row) Record {
	j.states = j.states[:0]
	for i, c := range l.columns {
		var state store.State
		if r != nil && l.limits[i].Rule.Algorithm != meter.Concurrent {
			state = c.load(r)
		}
		j.states = append(j.states, state)
	}
	return Record{l.index, l.limits, id, j.states}
}

// list notes that a row has been written. A nil Journal notes nothing.
func (j *Journal) list(t *table, r row) {
	if j != nil && !r.listed() {
		j.addToList(t, r)
	}
}

func (j *Journal) addToList(t *table, r row) {
	if !t.layout.durable {
		return
	}
	r[0] |= listedBit
	if t.changed = append(t.changed, name{r.tag(), r.id()}); len(t.changed) == 1 {
		j.wake()
	}
}

// listGone notes that a row counts nothing any more.
func (j *Journal) listGone(t *table, n name) {
	if j == nil || !t.layout.durable {
		return
	}
	if t.gone == nil {
		t.gone = map[store.Caller]tag{}
		j.wake()
	}
	t.gone[n.id] = n.tag
}

func (j *Journal) wake() {
	if j == nil {
		return
	}
	select {
	case j.changed <- struct{}{}:
	default:
	}
}
