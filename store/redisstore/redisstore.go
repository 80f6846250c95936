// Package redisstore keeps counters in Redis or Valkey, so that many nodes
// share one quota. It needs Redis 6.2 or later, alone, under Sentinel or as a
// cluster.
//
// One script call decides all of a request's limits, on Redis's clock.
// Concurrent decisions share a call, and a lone one is sent at once. While
// Redis fails, requests are decided as [WithOnError] says, and the store finds
// its own way back. Counts and records that Redis loses are put back by the
// nodes that remember them.
package redisstore

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// DefaultTimeout is how long Redis may stay silent before it counts as down.
const DefaultTimeout = 500 * time.Millisecond

// ErrUnusable is matched by Open's error when the URL is well formed, but Redis
// cannot be used as the URL says.
var ErrUnusable = errors.New("cannot use")

var errClosed = errors.New("the Redis store is closed")

// A Store is a connection to the counters in one Redis.
type Store struct {
	mode    Mode
	logger  *slog.Logger
	timeout time.Duration

	target *target
	link   atomic.Pointer[link] // nil until Redis has been reached
	// sharded says that two callers' counters may be on different servers.
	sharded atomic.Bool
	outages atomic.Pointer[[]*outage] // nil when there is none
	clock   clock

	// requests are the store's own, since a channel that was made under testing/synctest is fatal outside it.
	requests sync.Pool
	queue    queue
	memory   memory
	leases   leases
	// alarms counts the outages and losses that the audit has yet to follow up,
	// and restored the counters put back that it has yet to log.
	alarms, restored atomic.Int64
	wake             chan struct{}
	unaudited        bool // tests say when the audit runs

	calls, errors, fallbacks atomic.Int64

	mu      sync.Mutex // guards changes of outages and records, and orders the start of a worker with Close
	closed  chan struct{}
	records map[string]*records
	workers sync.WaitGroup
}

// An Option configures a Store.
type Option func(*Store)

// WithOnError says how requests are decided while Redis fails; the default is Local.
func WithOnError(mode Mode) Option { return func(s *Store) { s.mode = mode } }

// WithLogger says where outages and losses are reported; the
// default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *Store) { s.logger = logger } }

// WithMaxCallers bounds the counts that this node remembers, one for each caller and limit;
// the default is [memstore.DefaultMaxCallers]. It does not bound Redis.
func WithMaxCallers(n int) Option { return func(s *Store) { s.memory.most = int64(max(n, 1)) } }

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
//	skip_verify=true    trust any certificate, as a host that signs its own requires
//
// A cluster is recognized by itself. Open fails if Redis rejects the credentials
// or forbids a command that the store needs. A Redis that is full or read-only
// starts as an outage. So does one that cannot be reached, except with [Refuse].
func Open(url string, options ...Option) (*Store, error) {
	s := &Store{
		logger:  slog.Default(),
		timeout: DefaultTimeout,
		clock:   clock{origin: time.Now()},
		memory: memory{
			most:  memstore.DefaultMaxCallers,
			debts: map[counterID][]debt{}, limits: map[limitID]boundLimit{},
		},
		requests: sync.Pool{New: func() any { return &request{done: make(chan struct{}, 1)} }},
		wake:     make(chan struct{}, 1),
		closed:   make(chan struct{}),
		records:  map[string]*records{},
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
	if err = s.connect(store.Caller{}); err != nil {
		if !passes(err) && (s.mode == Refuse || !isUnreachable(err)) {
			s.link.Load().close()
			return nil, fmt.Errorf("%w %w", ErrUnusable, s.target.explain(err))
		}
		_ = s.trip(s.link.Load(), err, store.Caller{}) // it is logged
	}
	if !s.unaudited {
		s.spawn(s.audit)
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
	// Down says that an outage is under way, if only of one primary.
	Down bool
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	s.memory.Lock()
	defer s.memory.Unlock()
	remembered := memstore.Stats{Callers: s.memory.size, Evictions: s.memory.evictions}
	return Stats{remembered, s.calls.Load(), s.errors.Load(), s.fallbacks.Load(), s.outages.Load() != nil}
}

// Sync implements [store.Store]. It fails while all of Redis does.
func (s *Store) Sync() error { return s.totalOutage() }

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
	s.payDebts()
	s.link.Load().close()
	return nil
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

// pause waits for d or for wake, and reports whether the store is still open.
func (s *Store) pause(d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-wake:
		return true
	case <-s.closed:
		return false
	case <-time.After(d):
		return true
	}
}
