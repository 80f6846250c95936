package inmem

import (
	"maps"
	"slices"

	"github.com/cupo/cupo/store"
)

// A schema says where each limit is counted. It never changes: a new one
// replaces it, and the shards follow one at a time, so that no decision waits
// for more than its own shard's rows to move.
type schema struct {
	version int32
	columns map[string]column // by the limit's key
}

// A binding is the place of some limits in one schema.
type binding struct {
	store   *Store
	schema  *schema
	limits  []store.Limit
	columns []column
}

func (s *Store) bind(to *schema, limits []store.Limit) *binding {
	b := &binding{store: s, schema: to, limits: limits}
	for _, limit := range limits {
		b.columns = append(b.columns, to.columns[limit.Key])
	}
	return b
}

// Bind implements [store.Store]. The result is a *Counters.
//
// The limits of a group come to share a row. One that was in that row and is no
// longer bound stays for as long as it counts anything, in case it comes back.
func (s *Store) Bind(limits []store.Limit) store.Counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := map[string][]store.Limit{}
	for _, limit := range limits {
		groups[limit.Group] = append(groups[limit.Group], limit)
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		s.join(groups[name])
	}

	b := s.bind(s.schema.Load(), slices.Clone(limits))
	for _, c := range b.columns {
		for _, limit := range c.layout.limits {
			s.unbound[limit.Key] = true
		}
	}
	for _, limit := range limits {
		delete(s.unbound, limit.Key)
	}
	if len(s.unbound) > 0 {
		now := s.clock.now()
		s.sweepAfter(now, now)
	}

	c := &Counters{}
	c.last.Store(b)
	return c
}

// join puts a group's limits in one row, with any that share a row with them now.
func (s *Store) join(group []store.Limit) {
	columns := s.schema.Load().columns
	var joined []store.Limit
	index := func(key string) int {
		return slices.IndexFunc(joined, func(l store.Limit) bool { return l.Key == key })
	}
	for _, limit := range group {
		if index(limit.Key) < 0 {
			if c, known := columns[limit.Key]; known {
				joined = append(joined, c.layout.limits...)
			} else {
				joined = append(joined, limit)
			}
		}
		// A state file may not have said which calendar a limit follows.
		rule, bound := &joined[index(limit.Key)].Rule, limit.Rule
		if bound.Calendar != 0 && (rule.Calendar != bound.Calendar || rule.Zone.String() != bound.Zone.String()) {
			rule.Calendar, rule.Zone = bound.Calendar, bound.Zone
		}
	}
	if c, known := columns[group[0].Key]; !known || !slices.Equal(c.layout.limits, joined) {
		s.lay(joined)
	}
}

// narrow takes out of their rows the unbound limits that count nothing. Each
// gets a layout of its own, which costs nothing unless older Counters use it.
func (s *Store) narrow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.now()
	for _, l := range s.widened() {
		var kept []store.Limit
		var lists [][]store.Limit
		for i, limit := range l.limits {
			if s.unbound[limit.Key] {
				end := s.someEnd(l.columns[i], now)
				if end == 0 {
					delete(s.unbound, limit.Key)
					lists = append(lists, []store.Limit{limit})
					continue
				}
				s.sweepAfter(end, now)
			}
			kept = append(kept, limit)
		}
		if len(lists) > 0 {
			s.lay(append(lists, kept)...)
		}
	}
}

// widened returns the layouts that hold an unbound limit.
func (s *Store) widened() (layouts []*layout) {
	for key := range s.unbound {
		if l := s.schema.Load().columns[key].layout; !slices.Contains(layouts, l) {
			layouts = append(layouts, l)
		}
	}
	return layouts
}

// someEnd returns the end of any counter in a column that outlasts now, or else zero.
func (s *Store) someEnd(c column, now int64) (end int64) {
	for i := 0; i < len(s.shards) && end == 0; i++ {
		sh := &s.shards[i]
		sh.Lock()
		t := sh.table(c.layout)
		for slot := 0; slot < t.slots && end == 0; slot++ {
			if e := c.end(t.row(slot)); e > now {
				end = e
			}
		}
		sh.Unlock()
	}
	return end
}

// lay makes a layout of each list, and moves the counts there. The lists must
// hold every limit of the layouts that they replace.
func (s *Store) lay(lists ...[]store.Limit) {
	old := s.schema.Load()
	next := &schema{old.version + 1, maps.Clone(old.columns)}
	var made []*layout
	for _, limits := range lists {
		l := &layout{index: s.layouts, stride: headWords}
		l.filling.Store(true)
		made = append(made, l)
		s.layouts++
		for _, limit := range limits {
			next.columns[limit.Key] = l.add(limit)
		}
	}
	s.schema.Store(next)
	for i := range s.shards {
		sh := &s.shards[i]
		sh.Lock()
		s.conform(sh, next)
		sh.Unlock()
	}
	for _, l := range made {
		l.filling.Store(false)
	}
}

// conform moves a shard's rows out of the layouts that a schema has replaced.
func (s *Store) conform(sh *shard, to *schema) {
	if sh.version == to.version {
		return
	}
	sh.version = to.version
	for i := range sh.tables {
		if old := sh.tables[i]; old.layout != nil && to.columns[old.layout.limits[0].Key].layout != old.layout {
			sh.tables[i] = table{}
			s.callers.Add(int64(-old.rows))
			s.bind(to, old.layout.limits).adopt(sh, &old)
		}
	}
}

// adopt copies in the rows of a table that held b's limits.
func (b *binding) adopt(sh *shard, old *table) {
	s, now := b.store, b.store.clock.now()
	s.clock.highWater.raise(now)
	sh.latest = max(sh.latest, now) // so that no row is made for what has ended
	for i, c := range b.columns {
		if i == 0 || c.layout != b.columns[i-1].layout {
			t := sh.table(c.layout)
			s.reserve(sh, t, old.rows)
			for id, of := range old.gone {
				if r, _ := t.find(name{of, id}); r != nil {
					s.journal.list(t, r)
				} else {
					s.journal.listGone(t, name{of, id})
				}
			}
			if old.layout.hinted.Load() {
				c.layout.hinted.Store(true)
			}
		}
	}
	charges, states := make([]store.Charge, len(b.limits)), make([]store.State, len(b.limits))
	for r := range old.all {
		for i, c := range old.layout.columns {
			charges[i].Limit, charges[i].Caller, states[i] = i, r.id(), c.load(r)
		}
		for start := 0; start < len(charges); {
			end := start + b.rowLength(charges[start:])
			b.save(place{sh, r.tag()}, charges[start:end], states[start:end])
			start = end
		}
	}
	s.sweepShard(sh) // gives back the room that was not needed
}
