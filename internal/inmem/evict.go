package inmem

import "math/rand/v2"

// A victim is the lightest row seen so far.
type victim struct {
	table  *table
	slot   int
	weight int64
}

func (v *victim) consider(t *table, slot int, now int64) {
	if r := t.row(slot); !r.vacant() {
		if weight := t.layout.weight(r, now); v.table == nil || weight < v.weight {
			*v = victim{t, slot, weight}
		}
	}
}

// evict makes way in a shard for a row of the given weight. It looks at a few
// random rows and at the newest, which in a flood is the flood's own, and
// searches the whole shard only if those all look too heavy.
func (s *Store) evict(sh *shard, incoming int64) {
	const samples = 6
	var v victim
	for i := range sh.tables {
		t := &sh.tables[i]
		if t.rows == 0 {
			continue
		}
		for range samples {
			v.consider(t, rand.IntN(t.slots), sh.latest)
		}
		if r, slot := t.find(name{tag: t.newest}); r != nil {
			v.consider(t, slot, sh.latest)
		}
	}
	if v.table == nil || v.weight > max(incoming, sh.lowest) {
		for i := range sh.tables {
			for slot := range sh.tables[i].slots {
				v.consider(&sh.tables[i], slot, sh.latest)
			}
		}
		sh.lowest = v.weight
	}
	if v.table == nil {
		return
	}
	if v.weight > 0 {
		s.evictions.Add(1)
	}
	s.remove(v.table, v.slot)
}
