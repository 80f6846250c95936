// Package timesort sorts any number of records by time in a fixed amount of
// memory. What does not fit goes to a temporary file in sorted runs, which are
// then merged, so the order is exact however late a record comes.
package timesort

import (
	"cmp"
	"container/heap"
	"errors"
	"io"
	"slices"
	"unsafe"
)

// A Key places a record. Records with equal keys keep the order in which they were added.
type Key struct{ Time, Tie int64 }

func (k Key) compare(other Key) int {
	if k.Time != other.Time {
		return cmp.Compare(k.Time, other.Time)
	}
	return cmp.Compare(k.Tie, other.Tie)
}

// An item is a record in memory.
type item struct {
	Key
	start, end uint32 // in Sorter.data
}

const itemSize = int(unsafe.Sizeof(item{}))

// A Sorter takes records and then gives them back in order, once.
type Sorter struct {
	memory int
	items  []item
	data   []byte
	spill  spill
}

// New returns a Sorter that holds about this many bytes of records in memory.
func New(memory int) *Sorter { return &Sorter{memory: memory} }

// Add copies a record.
func (s *Sorter) Add(key Key, record []byte) error {
	start := len(s.data)
	s.data = append(grown(s.data, len(record), s.memory), record...)
	s.items = append(grown(s.items, 1, s.memory/itemSize), item{key, uint32(start), uint32(len(s.data))})
	if len(s.data)+len(s.items)*itemSize < s.memory {
		return nil
	}
	return s.flush()
}

// grown makes room for n more, and up to most. Left to append, a large slice grows by quarters, and is copied five times over.
func grown[T any](s []T, n, most int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(make([]T, 0, max(min(16*len(s), most), len(s))+n), s...)
}

func (s *Sorter) sort() {
	slices.SortFunc(s.items, func(a, b item) int {
		if a.Key != b.Key {
			return a.compare(b.Key)
		}
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end))
	})
}

func (s *Sorter) flush() error {
	s.sort()
	err := s.spill.write(s.items, s.data)
	s.items, s.data = s.items[:0], s.data[:0]
	return err
}

// Each visits the records in order. A record is valid only during its visit.
func (s *Sorter) Each(visit func(Key, []byte) error) error {
	if s.spill.file == nil {
		s.sort()
		for _, it := range s.items {
			if err := visit(it.Key, s.data[it.start:it.end]); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.items, s.data = nil, nil
	return merge(s.spill.open(), visit)
}

// Close removes the temporary file.
func (s *Sorter) Close() { s.spill.close() }

func merge(runs []*run, visit func(Key, []byte) error) error {
	var q queue
	for _, r := range runs {
		if err := r.next(); err == nil {
			heap.Push(&q, r)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for len(q) > 0 {
		if err := visit(q[0].key, q[0].record); err != nil {
			return err
		}
		switch err := q[0].next(); {
		case err == nil:
			heap.Fix(&q, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&q)
		default:
			return err
		}
	}
	return nil
}

// A queue is a heap of runs, by their current records.
type queue []*run

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(r any)   { *q = append(*q, r.(*run)) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(q[i].key.compare(q[j].key), q[i].number-q[j].number) < 0
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
