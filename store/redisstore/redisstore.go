// Package redisstore keeps counters in Redis or Valkey, so that many nodes
// share one quota. It needs Redis 6.2 or later, alone, under Sentinel or as a
// cluster.
//
// One script call decides all of a request's limits, on Redis's clock.
// Concurrent decisions share a call, and a lone one is sent at once. While
// Redis fails, requests are decided as [WithOnError] says, and the store finds
// its own way back.
package redisstore

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// DefaultTimeout is how long Redis may stay silent before it counts as down.
const DefaultTimeout = 500 * time.Millisecond

// ErrUnusable is matched by Open's error when the URL is well formed, but Redis
// cannot be reached or rejects the credentials.
var ErrUnusable = errors.New("cannot use")

var errClosed = errors.New("the Redis store is closed")

// A Store is a connection to the counters in one Redis.
type Store struct {
	mode       Mode
	logger     *slog.Logger
	maxCallers int
	timeout    time.Duration

	target  *target
	client  atomic.Pointer[rueidis.Client]
	cluster bool
	clock   clock

	queue    queue
	refusals refusals
	stamps   stamps
	leases   leases
	// local follows the counts that Redis reports, to go on from them in an
	// outage and to know the heaviest callers.
	local  *memstore.Store
	outage atomic.Pointer[outage]

	calls, errors, fallbacks atomic.Int64

	mu      sync.Mutex // orders the start of a worker with Close
	closed  chan struct{}
	shelves map[string]*shelf
	workers sync.WaitGroup
}

// An Option configures a Store.
type Option func(*Store)

// WithOnError says how requests are decided while Redis fails; the default is Local.
func WithOnError(mode Mode) Option { return func(s *Store) { s.mode = mode } }

// WithLogger says where the start and the end of an outage are reported; the
// default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *Store) { s.logger = logger } }

// WithMaxCallers bounds the counts that this node remembers;
// the default is [memstore.DefaultMaxCallers]. It does not bound Redis.
func WithMaxCallers(n int) Option { return func(s *Store) { s.maxCallers = n } }

// WithTimeout replaces DefaultTimeout. Time that this process spends paused or
// waiting for a processor is not held against Redis.
func WithTimeout(d time.Duration) Option { return func(s *Store) { s.timeout = d } }

// Open connects to the Redis at a URL:
//
//	redis://[user:password@]host[:port][/db]
//
// The scheme rediss means TLS. These parameters may follow:
//
//	addr=HOST:PORT      another node of a cluster, or another Sentinel; may be repeated
//	master_set=NAME     the addresses are Sentinels that watch this primary
//	sentinel_username=  the Sentinels' own credentials, if they have any
//	sentinel_password=
//	ca=FILE             the authorities to trust, in place of the system's
//	cert=FILE&key=FILE  this client's certificate
//
// A cluster is recognized by itself. Open fails if Redis cannot be reached or
// rejects the credentials. One that is full or read-only starts as an outage.
func Open(url string, options ...Option) (*Store, error) {
	s := &Store{
		logger:     slog.Default(),
		maxCallers: memstore.DefaultMaxCallers,
		timeout:    DefaultTimeout,
		clock:      clock{origin: time.Now()},
		closed:     make(chan struct{}),
		shelves:    map[string]*shelf{},
	}
	for _, option := range options {
		option(s)
	}
	if s.timeout <= 0 {
		return nil, errors.New("the Redis timeout must be positive")
	}
	var err error
	if s.target, err = parseTarget(url, s.timeout); err != nil {
		return nil, err
	}
	client, err := rueidis.NewClient(s.target.option)
	if err != nil {
		return nil, fmt.Errorf("%w %w", ErrUnusable, s.target.explain(err))
	}
	if err = s.probe(client, store.Caller{}); err != nil && !passes(err) {
		client.Close()
		return nil, fmt.Errorf("%w %w", ErrUnusable, s.target.explain(err))
	}
	s.client.Store(&client)
	s.cluster = client.Mode() == rueidis.ClientModeCluster
	s.local = memstore.New(memstore.WithMaxCallers(s.maxCallers), memstore.WithClock(func() time.Time {
		return time.UnixMicro(s.clock.now())
	}))
	if err != nil {
		_ = s.trip(&client, err, store.Caller{}) // it is logged
	}
	return s, nil
}

// Stats describes a store's dealings with Redis.
type Stats struct {
	// Stats is of the counts that this node remembers.
	memstore.Stats
	// Calls counts script calls, each of which may carry many decisions, and
	// Errors those that failed.
	Calls, Errors int64
	// Fallbacks counts the decisions left to the store's Mode.
	Fallbacks int64
	// Down says that an outage is under way.
	Down bool
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	return Stats{s.local.Stats(), s.calls.Load(), s.errors.Load(), s.fallbacks.Load(), s.outage.Load() != nil}
}

// Sync implements [store.Store]. It fails during an outage, whose decisions Redis has not heard of.
func (s *Store) Sync() error {
	if down := s.outage.Load(); down != nil {
		return down.cause
	}
	return nil
}

// Close sends the charges that are still owed, and disconnects. Concurrent
// slots that are still held run out by themselves.
func (s *Store) Close() error {
	s.mu.Lock()
	if s.isClosed() {
		s.mu.Unlock()
		return nil
	}
	close(s.closed)
	s.mu.Unlock()
	s.workers.Wait()
	(*s.client.Load()).Close()
	return s.local.Close()
}

func (s *Store) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// spawn starts work that Close waits for.
func (s *Store) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isClosed() {
		s.workers.Go(work)
	}
}

// pause waits for d, and reports whether the store is still open.
func (s *Store) pause(d time.Duration) bool {
	select {
	case <-s.closed:
		return false
	case <-time.After(d):
		return true
	}
}
