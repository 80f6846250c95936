// Package inmem is the table of counters under the memory and file stores.
//
// Callers are spread over shards, each with one lock. In a shard, the limits that
// are charged together share a row, so that a decision is one look-up. Rows sit in
// open-addressed tables that hold no pointers. A [Journal] lists what has changed.
package inmem

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
)

// DefaultMaxCallers is the bound of a Store that is given none.
const DefaultMaxCallers = 2_000_000

// shardSize is the least that a shard holds when the store is full. It is small
// enough that rebuilding a shard holds up nobody for long.
const shardSize = 4096

// A Store is a sharded table of counters.
type Store struct {
	shards     []shard
	seed       [2]uint64
	clock      clock
	maxCallers int64
	schema     atomic.Pointer[schema]

	callers, evictions atomic.Int64
	rewinds            atomic.Int64
	sweeper            sweeper
	hints              hints
	journal            *Journal // nil unless the store is being saved

	mu      sync.Mutex
	layouts int             // made so far
	unbound map[string]bool // the keys of limits that still widen the rows of bound ones
	shelves map[string]*Shelf
}

// An Option configures a Store.
type Option func(*Store)

// WithMaxCallers bounds the number of rows.
func WithMaxCallers(n int) Option { return func(s *Store) { s.maxCallers = int64(max(n, 1)) } }

// WithClock replaces the system's clock. Any goroutine may call now.
func WithClock(now func() time.Time) Option { return func(s *Store) { s.clock.injected = now } }

// New returns an empty store.
func New(options ...Option) *Store {
	s := &Store{maxCallers: DefaultMaxCallers, seed: [2]uint64{rand.Uint64(), rand.Uint64()}, unbound: map[string]bool{}, shelves: map[string]*Shelf{}}
	for _, option := range options {
		option(s)
	}
	shards := min(max(s.maxCallers/shardSize, 1), 1<<16)
	if s.maxCallers >= math.MaxInt32 { // no bound is meant, and many small tables would waste memory
		shards = DefaultMaxCallers / shardSize
	}
	s.shards = make([]shard, 1<<(bits.Len64(uint64(shards))-1))
	for i := range s.shards {
		s.shards[i].index, s.shards[i].due = uint16(i), meter.Forever
	}
	s.sweeper.due = meter.Forever
	s.schema.Store(&schema{columns: map[string]column{}})
	s.clock.start()
	return s
}

// Stats describes a store's table.
type Stats struct {
	Callers int64
	// Evictions counts the callers that were forgotten early because the table was full.
	Evictions int64
}

// Stats returns the current figures.
func (s *Store) Stats() Stats { return Stats{s.callers.Load(), s.evictions.Load()} }

// Sync implements [store.Store]. It has nothing to do.
func (s *Store) Sync() error { return nil }

// Close stops the freeing of ended windows.
func (s *Store) Close() error {
	s.sweeper.stop()
	return nil
}
