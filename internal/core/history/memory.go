package history

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/cupo/cupo/internal/core/caller"
)

// The bounds of a memory. Past the first two, the tables that end earliest are dropped.
const (
	mostTables = 200
	mostBytes  = 64 << 20
	// mostApart is how many bytes of pieces are kept one by one, before the older half are joined.
	mostApart = 16 << 20
	// These are about what a piece and each of its pages take besides their entries.
	pieceCost, pageCost = 400, 64
)

// A memory has what this node has written to a store that can lose it, as Redis does
// in a restart, an eviction or a failover. Tables hold sums, so each node puts back
// only its own share. A nil memory keeps nothing.
type memory map[table]*share

// A share is what this node has added to one table.
type share struct {
	// mark is the number of the last piece that the table took.
	mark uint64
	// pieces are in the order of their numbers. The first may be many, joined.
	pieces []sentPiece
	// checked says when the table's mark was last read, by the count of audits.
	checked uint64
}

// A sentPiece has the number of the first piece that it holds.
type sentPiece struct {
	number uint64
	pages  map[string][]byte
	size   int
}

func pack(number uint64, pages map[string][]entry) sentPiece {
	p := sentPiece{number: number, pages: make(map[string][]byte, len(pages)), size: pieceCost}
	for name, entries := range pages {
		p.pages[name] = pageOf(entries)
		p.size += cap(p.pages[name]) + pageCost
	}
	return p
}

// unpack returns the entries of some pieces by page, the oldest first.
func unpack(pieces []sentPiece) map[string][]entry {
	pages := map[string][]entry{}
	for _, p := range pieces {
		for name, page := range p.pages {
			pages[name], _ = appendEntries(pages[name], page) // pack wrote it
		}
	}
	return pages
}

// add keeps a piece that a table has taken. The tables that the next requests fill again are not worth keeping.
func (m memory) add(t table, number uint64, piece map[string][]entry) {
	if m == nil || !t.sums() && t != accountsTable {
		return
	}
	if m[t] == nil {
		m[t] = new(share)
	}
	m[t].mark, m[t].pieces = number, append(m[t].pieces, pack(number, piece))
}

// isAhead reports whether a table with this mark has lost some of what it took.
func (m memory) isAhead(t table, mark uint64) bool { return m[t] != nil && m[t].mark > mark }

// takeAfter removes and returns what a table with this mark is sure to lack. If
// the mark falls among pieces that were joined, they stay out: none may count twice.
func (m memory) takeAfter(t table, mark uint64) map[string][]entry {
	s := m[t]
	if s == nil {
		return nil
	}
	from, _ := slices.BinarySearchFunc(s.pieces, mark+1, func(p sentPiece, n uint64) int { return cmp.Compare(p.number, n) })
	lost := unpack(s.pieces[from:])
	s.mark, s.pieces = mark, slices.Delete(s.pieces, from, len(s.pieces))
	return lost
}

// erase removes a caller.
func (m memory) erase(id caller.ID) {
	name := pageFor(id)[0]
	for t, s := range m {
		for _, p := range s.pieces {
			if page := p.pages[name]; page != nil && t.kind != traffic {
				entries, _ := appendEntries(nil, page)
				p.pages[name] = pageOf(without(entries, id))
			}
		}
	}
}

// size returns the bytes of all the pieces, and of those that are not the first of their table.
func (m memory) size() (all, apart int) {
	for _, s := range m {
		for i, p := range s.pieces {
			if all += p.size; i > 0 {
				apart += p.size
			}
		}
	}
	return all, apart
}

// shrink keeps the memory within its bounds.
func (m memory) shrink(now int64) {
	if _, apart := m.size(); apart > mostApart {
		for t, s := range m {
			s.join(t, min(len(s.pieces)/2+1, len(s.pieces)), now)
		}
	}
	for all, _ := m.size(); all > mostBytes || len(m) > mostTables; all, _ = m.size() {
		delete(m, slices.MinFunc(slices.Collect(maps.Keys(m)), func(a, b table) int { return cmp.Compare(a.lastUse(), b.lastUse()) }))
	}
}

// join makes one piece of the first n.
func (s *share) join(t table, n int, now int64) {
	if n < 2 {
		return
	}
	pages := unpack(s.pieces[:n])
	for name, entries := range pages {
		pages[name] = t.merged(nil, entries, now)
	}
	s.pieces = slices.Replace(s.pieces, 0, n, pack(s.pieces[0].number, pages))
}

// lastUse returns until when a table is written to. That of accounts always is.
func (t table) lastUse() int64 {
	if t == accountsTable {
		return math.MaxInt64
	}
	_, end := t.span()
	return end
}
