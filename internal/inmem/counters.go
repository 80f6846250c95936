package inmem

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/cupo/cupo/store"
)

// Counters are a Store's counters of some limits.
type Counters struct{ last atomic.Pointer[binding] }

// binding returns where the limits are counted now.
func (c *Counters) binding() *binding {
	b := c.last.Load()
	if current := b.store.schema.Load(); current != b.schema {
		b = b.store.bind(current, b.limits)
		c.last.Store(b)
	}
	return b
}

// Decide implements [store.Counters].
func (c *Counters) Decide(_ context.Context, charges []store.Charge) (int64, error) {
	return c.DecideForKey("", charges), nil
}

// DecideForKey is Decide where the charges of the caller with this key may have only
// its hint. It fills in their ID, which it works out only if a row is missing.
func (c *Counters) DecideForKey(key string, charges []store.Charge) int64 {
	b := c.last.Load()
	inOneRow := len(charges) == 1 || len(charges) > 1 && b.rowLength(charges) == len(charges)
	if inOneRow {
		if now, ok := b.decideInOneRow(charges); ok {
			return now
		}
	}
	d := decision{key: key, charges: charges}
	if inOneRow {
		d.identify() // most likely, the row is missing
	}
	for {
		if now, done := d.try(c); done {
			return now
		}
	}
}

// decideInOneRow is the usual decision: all its charges are in one row, which
// exists, in a shard that is up to date. Unless ok, it has done nothing.
func (b *binding) decideInOneRow(charges []store.Charge) (now int64, ok bool) {
	var room [4]store.State
	if len(charges) > len(room) {
		return 0, false
	}
	s, first := b.store, &charges[0]
	at, now := s.placeOf(first), s.clock.now()
	sh := at.shard
	sh.Lock()
	if sh.version != b.schema.version || !sh.keepsUp(now) && !s.follow(now) {
		sh.Unlock()
		return 0, false
	}
	t := sh.table(b.columns[first.Limit].layout)
	r, slot := t.find(name{at.tag, first.Caller})
	if r != nil {
		sh.latest = max(sh.latest, now)
		states := room[:len(charges)]
		b.load(r, charges, states)
		store.Apply(b.limits, charges, states, sh.latest)
		b.update(sh, t, r, slot, charges, states)
	}
	sh.Unlock()
	return now, r != nil
}

// rowLength returns how many of the charges, from the first on, are in one row.
func (b *binding) rowLength(charges []store.Charge) int {
	first := &charges[0]
	for i := 1; i < len(charges); i++ {
		if c := &charges[i]; c.Hint != first.Hint || c.Caller != first.Caller || b.columns[c.Limit].layout != b.columns[first.Limit].layout {
			return i
		}
	}
	return len(charges)
}

// load reads the states of a row's charges, and tells them whose they are.
func (b *binding) load(r row, charges []store.Charge, states []store.State) {
	for i := range charges {
		charges[i].Caller, states[i] = r.id(), b.columns[charges[i].Limit].load(r)
	}
}

// update writes them back. A row exists only while it counts something.
func (b *binding) update(sh *shard, t *table, r row, slot int, charges []store.Charge, states []store.State) {
	var changed, counts bool
	for i := range charges {
		changed = b.columns[charges[i].Limit].save(r, states[i]) || changed
		counts = counts || states[i].End > sh.latest
	}
	if !counts && t.layout.end(r) <= sh.latest {
		b.store.journal.listGone(t, name{r.tag(), r.id()})
		b.store.remove(t, slot)
	} else if changed {
		b.store.journal.list(t, r)
	}
}

// save is update for a row that need not exist.
func (b *binding) save(at place, charges []store.Charge, states []store.State) {
	first, sh := &charges[0], at.shard
	l := b.columns[first.Limit].layout
	t := sh.table(l)
	if r, slot := t.find(name{at.tag, first.Caller}); r != nil {
		b.update(sh, t, r, slot, charges, states)
		return
	}
	r := newRow(make(row, 0, 16), l, at.tag, first.Caller)
	for i := range charges {
		b.columns[charges[i].Limit].save(r, states[i])
	}
	if l.end(r) <= sh.latest {
		return
	}
	if first.Hint != (store.Hint{}) && !l.hinted.Load() {
		l.hinted.Store(true)
	}
	b.store.insert(sh, t, r)
}

// A decision is any other: it may span shards, and make or move rows.
type decision struct {
	key     string
	charges []store.Charge
	// identified says that all the charges have IDs, as they must before a row is made.
	identified bool
	// searched says that the callers without a hint have been looked for, when
	// their shards' departures added up to this number.
	searched   bool
	departures uint16
}

// A visit is the charges from start to end, which are all in one row.
type visit struct {
	start, end int
	place
}

func (b *binding) visits(visits []visit, charges []store.Charge) []visit {
	for start := 0; start < len(charges); start = visits[len(visits)-1].end {
		visits = append(visits, visit{start, start + b.rowLength(charges[start:]), b.store.placeOf(&charges[start])})
	}
	return visits
}

func (d *decision) identify() {
	var id store.Caller
	for i := range d.charges {
		if c := &d.charges[i]; c.Caller == (store.Caller{}) {
			if id == (store.Caller{}) {
				id = c.Hint.ID(d.key)
			}
			c.Caller = id
		}
	}
	d.identified = true
}

// try decides, unless it first has something to put right.
func (d *decision) try(counters *Counters) (now int64, done bool) {
	b, charges := counters.binding(), d.charges
	s := b.store
	visits, shards := b.visits(make([]visit, 0, 4), charges), make([]uint16, 0, 8)
	for _, v := range visits {
		shards = append(shards, v.shard.index)
		if c := &charges[v.start]; d.identified && c.Hint != (store.Hint{}) {
			shards = append(shards, s.placeOfID(c.Caller).shard.index) // its rows may still be there
		}
	}
	slices.Sort(shards) // always locked in the same order, against deadlock
	shards = slices.Compact(shards)
	now, ok := b.lock(shards...)
	if !ok {
		return 0, false
	}
	lost, needsIDs := d.findRows(b, visits)
	if done = len(lost) == 0 && !needsIDs; done {
		b.apply(visits, charges, now)
	}
	s.unlock(shards...)

	if needsIDs {
		d.identify()
	}
	for _, v := range lost {
		hint := counters.search(charges[v.start].Limit, charges[v.start].Caller)
		for i := v.start; i < v.end; i++ {
			charges[i].Hint = hint
		}
	}
	return now, done
}

// findRows brings each hinted caller's rows to their place. It returns the visits
// whose rows must be searched for, unless the decision has yet to be identified.
func (d *decision) findRows(b *binding, visits []visit) (lost []visit, needsIDs bool) {
	var departures uint16
	adds := false
	for _, v := range visits {
		c := &d.charges[v.start]
		l := b.columns[c.Limit].layout
		switch r, _ := v.shard.table(l).find(name{v.tag, c.Caller}); {
		case r != nil:
		case c.Hint != store.Hint{} && !d.identified:
			return nil, true
		case c.Hint != store.Hint{}:
			b.store.gather(c.Caller, v.place)
		case l.mayBeHinted(c.Caller):
			lost, departures = append(lost, v), departures+v.shard.departures
			adds = adds || slices.ContainsFunc(d.charges[v.start:v.end], func(c store.Charge) bool { return c.Mode <= store.Shadow || c.Delta > 0 })
		}
	}
	// A search that found nothing stands, unless the row that is about to be made
	// may have been made under a hint in the meantime.
	if d.searched && (!adds || departures == d.departures) {
		return nil, false
	}
	d.searched, d.departures = len(lost) > 0, departures
	return lost, false
}

func (b *binding) apply(visits []visit, charges []store.Charge, now int64) {
	states := append(make([]store.State, 0, 8), make([]store.State, len(charges))...)
	for _, v := range visits {
		now = max(now, v.shard.latest)
		first := &charges[v.start]
		if r, _ := v.shard.table(b.columns[first.Limit].layout).find(name{v.tag, first.Caller}); r != nil {
			b.load(r, charges[v.start:v.end], states[v.start:v.end])
		}
	}
	store.Apply(b.limits, charges, states, now)
	for _, v := range visits {
		v.shard.latest = now
		b.save(v.place, charges[v.start:v.end], states[v.start:v.end]) // it looks again, since saving one row may move another
	}
}

// lock locks some shards, brings them up to date and reads the clock. Unless ok
// it holds none, and the caller must begin again with a new binding.
func (b *binding) lock(shards ...uint16) (now int64, ok bool) {
	s := b.store
	for _, i := range shards {
		s.shards[i].Lock()
	}
	now = s.clock.now()
	if stepped := !s.follow(now); stepped || s.schema.Load() != b.schema {
		s.unlock(shards...)
		if stepped {
			s.rewind()
		}
		return 0, false
	}
	for _, i := range shards {
		s.conform(&s.shards[i], b.schema)
	}
	return now, true
}

func (s *Store) unlock(shards ...uint16) {
	for _, i := range shards {
		s.shards[i].Unlock()
	}
}

// shards yields each shard, locked, with a limit's column there.
func (c *Counters) shards(limit int) iter.Seq2[*shard, *column] {
	return func(yield func(*shard, *column) bool) {
		s := c.binding().store
		for i := 0; i < len(s.shards); {
			b, sh := c.binding(), &s.shards[i]
			now, ok := b.lock(sh.index)
			if !ok {
				continue
			}
			sh.latest = max(sh.latest, now)
			more := yield(sh, &b.columns[limit])
			sh.Unlock()
			if i++; !more {
				return
			}
		}
	}
}

// Restore sets the counter of each charge to the state of the same index, as it
// was in an earlier process. It is for a store that has decided nothing yet.
func (c *Counters) Restore(charges []store.Charge, states []store.State) {
	for len(charges) > 0 {
		b := c.binding()
		at, n := b.store.placeOf(&charges[0]), b.rowLength(charges)
		if now, ok := b.lock(at.shard.index); ok {
			at.shard.latest = max(at.shard.latest, now)
			b.save(at, charges[:n], states[:n])
			at.shard.Unlock()
			charges, states = charges[n:], states[n:]
		}
	}
}
