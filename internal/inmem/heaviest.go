package inmem

import (
	"cmp"
	"slices"

	"github.com/cupo/cupo/store"
)

// Heaviest implements [store.Counters]. It reads the whole table, a shard at a time.
func (c *Counters) Heaviest(limit, n int) (callers []store.Caller) {
	if n <= 0 {
		return nil
	}
	type entry struct {
		id   store.Caller
		at   place
		used int64
	}
	var top []entry
	var least int64 // of the n heaviest, once there are as many
	s, rule := c.binding().store, &c.binding().limits[limit].Rule
	for sh, column := range c.shards(limit) {
		for r := range sh.table(column.layout).all {
			state := column.load(r)
			if state.End <= sh.latest {
				continue
			}
			// A bucket's Aux is its quota, which no other algorithm needs to say what is used.
			if m := rule.At(state, sh.latest, state.Aux, 0); m.Used() > least {
				top = append(top, entry{r.id(), place{sh, r.tag()}, m.Used()})
			}
		}
		slices.SortFunc(top, func(a, b entry) int { return cmp.Compare(b.used, a.used) })
		if top = top[:min(len(top), n)]; len(top) == n {
			least = top[n-1].used
		}
	}
	for _, e := range top {
		s.hints.put(e.id, e.at, s.placeOfID(e.id)) // they are about to be asked for
		callers = append(callers, e.id)
	}
	return callers
}
