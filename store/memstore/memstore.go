// Package memstore keeps counters in memory.
//
// The table is bounded and holds no pointers, so the garbage collector never
// scans it. Ended windows are freed unasked, and an idle store uses no CPU.
package memstore

import (
	"sync"
	"time"

	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/store"
)

// DefaultMaxCallers takes about 145 MB when each caller has two windows.
const DefaultMaxCallers = inmem.DefaultMaxCallers

// A Store is a table of counters. It starts empty.
type Store struct {
	memory   *inmem.Store
	archives sync.Map // by name
}

// An Option configures a Store.
type Option struct{ apply inmem.Option }

// WithMaxCallers bounds the table; the default is DefaultMaxCallers. A caller
// takes one place for each group of limits that it is counted in. When the
// table is full, the lowest counts make way for new callers.
func WithMaxCallers(n int) Option { return Option{inmem.WithMaxCallers(n)} }

// WithClock replaces the system's clock. Any goroutine may call now.
func WithClock(now func() time.Time) Option { return Option{inmem.WithClock(now)} }

// New returns an empty store.
func New(options ...Option) *Store {
	var all []inmem.Option
	for _, option := range options {
		all = append(all, option.apply)
	}
	return &Store{memory: inmem.New(all...)}
}

// Bind implements [store.Store].
func (s *Store) Bind(limits []store.Limit) store.Counters { return s.memory.Bind(limits) }

// Shelf implements [store.Store].
func (s *Store) Shelf(name string) store.Shelf { return s.memory.Shelf(name) }

// Sync implements [store.Store]. It has nothing to do.
func (s *Store) Sync() error { return nil }

// Close stops the freeing of ended windows.
func (s *Store) Close() error { return s.memory.Close() }

// Stats describes a store's table.
type Stats struct {
	Callers int64
	// Evictions counts the callers that were forgotten early because the table was full.
	Evictions int64
}

// Stats returns the current figures.
func (s *Store) Stats() Stats { return Stats(s.memory.Stats()) }
