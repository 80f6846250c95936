package memstore

import (
	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// A Lane is a short cut past Decide for the commonest decision: a caller that
// is already in the table, with room in windows that are already open. There a
// decision is only an addition.
type Lane struct {
	store  *Store
	layout int
	cells  []cell
}

type cell struct {
	offset int
	quota  int64
	// reserve is how much must remain for the lane to decide.
	reserve int64
}

// Lane returns the lane for requests that make these charges, whatever their
// caller and cost. It is nil unless they all enforce fixed or anchored limits
// of one group. It takes the count of charges[i] no higher than ceilings[i].
func (c *Counters) Lane(charges []store.Charge, ceilings []int64) *Lane {
	if len(charges) == 0 {
		return nil
	}
	l := c.columns[charges[0].Limit].layout
	lane := &Lane{store: c.store, layout: l.index}
	for i, charge := range charges {
		column, algorithm := c.columns[charge.Limit], c.limits[charge.Limit].Rule.Algorithm
		if column.layout != l || charge.Mode != store.Enforce || algorithm > meter.Anchored {
			return nil
		}
		lane.cells = append(lane.cells, cell{column.offset, charge.Quota, charge.Quota - ceilings[i]})
	}
	return lane
}

// Admit admits and charges a request, and describes the charge that binds it.
// If ok is false it has done nothing, and Decide must be asked.
func (l *Lane) Admit(id store.Caller, cost int64) (binding int, remaining, reset int64, ok bool) {
	s := l.store
	hash := s.seed.hash(id)
	sh := &s.shards[s.shardIndex(hash)]
	sh.Lock()
	if l.layout >= len(sh.tables) {
		sh.Unlock()
		return 0, 0, 0, false
	}
	t := &sh.tables[l.layout]
	slot, found := t.find(id, hash)
	if !found {
		sh.Unlock()
		return 0, 0, 0, false
	}
	r, firstEnd, spare := t.row(slot), int64(meter.Forever), int64(0)
	for i, c := range l.cells {
		end, left := r.end(c.offset), c.quota-r[c.offset+1]-cost
		if i == 0 || store.Tighter(left, end, remaining, reset) {
			binding, remaining, reset = i, left, end
		}
		firstEnd, spare = min(firstEnd, end), min(spare, left-c.reserve)
	}
	if ok = spare >= 0 && sh.latest < firstEnd && s.clock.before(firstEnd); ok {
		for _, c := range l.cells {
			r[c.offset+1] += cost
		}
		s.note(t, r)
	}
	sh.Unlock()
	return binding, remaining, reset, ok
}
