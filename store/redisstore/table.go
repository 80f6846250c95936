package redisstore

import (
	"iter"
	"math/bits"
	"math/rand/v2"
)

// pages is how many parts a table is gone through in, and grows in.
const pages = 512

// A table is a map of counters that keeps one caller's side by side. Every decision
// looks up a caller who is no longer in the processor's cache. In Go's map that
// takes several trips to memory for each counter, and here about one for all.
type table struct {
	pages [pages]page
	size  int64
}

// A page is a hash table with linear probing. A row with no limit is free, and a quarter always are.
type page struct {
	rows []row
	size int
}

type row struct {
	id counterID
	entry
}

func (r *row) isFree() bool { return r.id.limit == limitID{} }

// seeds keep callers from choosing addresses that collide.
var seeds = [...]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64()}

// hash is the same for all of a caller's counters. It is not maphash's, which costs
// several times as much, since a decision needs it four times for each counter.
func (id counterID) hash() uint64 {
	high, low := bits.Mul64(id.caller.Hi^seeds[0], id.caller.Lo^seeds[1])
	high, low = bits.Mul64(high^seeds[2], low^seeds[0])
	return high ^ low
}

// home is where the search for a hash begins. It uses the high bits, since the low ones chose the page.
func (p *page) home(hash uint64) int {
	i, _ := bits.Mul64(hash, uint64(len(p.rows)))
	return int(i)
}

func (p *page) next(i int) int {
	if i++; i == len(p.rows) {
		return 0
	}
	return i
}

// find returns the place of a counter's row, or of the free one where it belongs.
func (p *page) find(hash uint64, id counterID) int {
	i := p.home(hash)
	for r := &p.rows[i]; !r.isFree() && (r.id.caller != id.caller || r.id.limit != id.limit); r = &p.rows[i] {
		i = p.next(i)
	}
	return i
}

func (t *table) get(id counterID) (e entry, known bool) {
	hash := id.hash()
	p := &t.pages[hash%pages]
	if p.size == 0 {
		return entry{}, false
	}
	r := &p.rows[p.find(hash, id)]
	return r.entry, !r.isFree()
}

func (t *table) set(id counterID, e entry) {
	hash := id.hash()
	p := &t.pages[hash%pages]
	if p.size >= len(p.rows)*3/4 {
		p.resize()
	}
	r := &p.rows[p.find(hash, id)]
	if r.isFree() {
		p.size++
		t.size++
	}
	*r = row{id, e}
}

func (t *table) remove(id counterID) {
	hash := id.hash()
	p := &t.pages[hash%pages]
	if p.size == 0 {
		return
	}
	i := p.find(hash, id)
	if p.rows[i].isFree() {
		return
	}
	p.rows[i] = row{}
	p.size--
	t.size--
	// A search stops at a free row, so those that follow are placed again.
	for i = p.next(i); !p.rows[i].isFree(); i = p.next(i) {
		r := p.rows[i]
		p.rows[i] = row{}
		p.rows[p.find(r.id.hash(), r.id)] = r
	}
	if p.size < len(p.rows)/8 {
		p.resize()
	}
}

// resize leaves a page half full.
func (p *page) resize() {
	old := p.rows
	p.rows = make([]row, 2*p.size+4)
	for _, r := range old {
		if !r.isFree() {
			p.rows[p.find(r.id.hash(), r.id)] = r
		}
	}
}

// page yields the counters of one page, which must not change meanwhile.
func (t *table) page(n int) iter.Seq2[counterID, entry] {
	return func(yield func(counterID, entry) bool) {
		for i := range t.pages[n].rows {
			if r := &t.pages[n].rows[i]; !r.isFree() && !yield(r.id, r.entry) {
				return
			}
		}
	}
}
