package memstore

import (
	"context"
	"slices"
	"sync"

	"github.com/cupo/cupo/store"
)

// A shard holds some callers' rows under one lock. It fills a cache line.
type shard struct {
	sync.Mutex
	tables []table // by layout
	// latest is the last instant seen here. Time never runs back past it, or a
	// clock that stepped back would open a freed window again.
	latest int64
	due    int64 // no row ends before this
	lowest int64 // the lightest weight that the last full search for a victim found
	index  int
}

func (sh *shard) table(l *layout) *table {
	if l.index >= len(sh.tables) {
		sh.tables = append(sh.tables, make([]table, l.index+1-len(sh.tables))...)
	}
	t := &sh.tables[l.index]
	if t.layout == nil {
		t.layout, t.shard = l, sh.index
	}
	return t
}

// Counters are a Store's counters of some limits.
type Counters struct {
	store   *Store
	limits  []store.Limit
	columns []column
}

// A visit is the charges from start to end, which are all in one row.
type visit struct {
	start, end int
	hash       uint64
	shard      *shard
}

// Decide implements [store.Counters]. It never fails.
func (c *Counters) Decide(_ context.Context, charges []store.Charge) (int64, error) {
	s := c.store
	if now, ok := c.hurry(charges); ok {
		return now, nil
	}
	visits, locks := c.visits(make([]visit, 0, 4), charges), make([]int, 0, 4)
	for _, v := range visits {
		locks = append(locks, s.shardIndex(v.hash))
	}
	if len(locks) > 1 { // always in the same order, against deadlock
		slices.Sort(locks)
		locks = slices.Compact(locks)
	}
	for _, i := range locks {
		s.shards[i].Lock()
	}
	now := s.clock.now()
	at := now
	for _, v := range visits {
		at = max(at, v.shard.latest)
	}

	states := make([]store.State, 0, 4)
	for _, v := range visits {
		states = c.load(v, charges[v.start:v.end], states)
	}
	store.Apply(c.limits, charges, states, at)
	for i, v := range visits {
		v.shard.latest = at
		again := slices.ContainsFunc(visits[i+1:], func(w visit) bool { return c.sameRow(&charges[v.start], &charges[w.start]) })
		c.save(v, charges[v.start:v.end], states[v.start:v.end], !again)
	}

	for _, i := range locks {
		s.shards[i].Unlock()
	}
	return now, nil
}

// Restore sets the counter of each charge to the state of the same index, as it
// was in another store or an earlier process.
func (c *Counters) Restore(charges []store.Charge, states []store.State) {
	for _, v := range c.visits(make([]visit, 0, 4), charges) {
		v.shard.Lock()
		v.shard.latest = max(v.shard.latest, c.store.clock.now())
		c.save(v, charges[v.start:v.end], states[v.start:v.end], true)
		v.shard.Unlock()
	}
}

// visits appends the rows that charges are in.
func (c *Counters) visits(visits []visit, charges []store.Charge) []visit {
	s := c.store
	for i := range charges {
		if i > 0 && c.sameRow(&charges[i-1], &charges[i]) {
			visits[len(visits)-1].end++
			continue
		}
		hash := s.seed.hash(charges[i].Caller)
		visits = append(visits, visit{i, i + 1, hash, &s.shards[s.shardIndex(hash)]})
	}
	return visits
}

func (c *Counters) sameRow(a, b *store.Charge) bool {
	return a.Caller == b.Caller && c.columns[a.Limit].layout == c.columns[b.Limit].layout
}

// load appends the states of a row's charges.
func (c *Counters) load(v visit, charges []store.Charge, states []store.State) []store.State {
	t := v.shard.table(c.columns[charges[0].Limit].layout)
	slot, found := t.find(charges[0].Caller, v.hash)
	if found {
		t.row(slot).shut() // until it is saved
	}
	for i := range charges {
		var state store.State
		if found {
			state = c.columns[charges[i].Limit].load(t.row(slot))
		}
		states = append(states, state)
	}
	return states
}

// save writes them back, and opens the row after its last visit. A row exists
// only while it counts something.
func (c *Counters) save(v visit, charges []store.Charge, states []store.State, last bool) {
	id, l := charges[0].Caller, c.columns[charges[0].Limit].layout
	t := v.shard.table(l)
	slot, found := t.find(id, v.hash) // saving another row may have moved this one
	var r row
	if found {
		r = t.row(slot)
		r.shut()
	} else {
		r = append(make(row, 0, 16), int64(id.Hi), int64(id.Lo))
		r = append(r, make(row, l.stride-idWords)...)
	}
	changed := false
	for i := range charges {
		if column := c.columns[charges[i].Limit]; column.load(r) != states[i] {
			column.save(r, states[i])
			changed = true
		}
	}
	flags := r.flags()
	if changed && c.store.mustList(l, flags) {
		flags |= changedBit
		c.store.journal.list(t, id)
	}
	if last {
		flags |= l.open
	}
	r.setFlags(flags)
	switch counts := l.end(r) > v.shard.latest; {
	case found && !counts:
		c.store.remove(t, slot)
	case !found && counts:
		c.store.insert(v.shard, l, r)
	}
}

func (s *Store) insert(sh *shard, l *layout, r row) {
	if s.callers.Add(1) > s.maxCallers {
		s.evict(sh, l.weight(r, sh.latest))
	}
	t := sh.table(l)
	if t.rows == t.room {
		live, _ := t.survey(sh.latest)
		s.callers.Add(int64(live - t.rows))
		t.rebuild(live+1, sh.latest, &s.seed)
	}
	t.add(r, &s.seed)
	t.newest = r.id()
	if end := l.end(r); end < sh.due {
		sh.due = end
		s.sweepAfter(end, sh.latest)
	}
}

func (s *Store) remove(t *table, slot int) {
	t.remove(slot, &s.seed)
	s.callers.Add(-1)
}
