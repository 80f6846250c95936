// Package pacer decides when a client may send a request.
//
// A [Call] is one request. Calls of one kind wait in a queue, in order, and the
// first in a queue goes when every quota of that queue has room for it. With a
// policy it must then also be charged in a store, which other processes may share.
//
//	quota.go     the model: what remains of a quota, and when more comes
//	reading.go   how a reply's counts correct that
//	volley.go    calls that may arrive in any order
//	early.go     windows that end before their reset
//	pause.go     the rest after a refusal
//	guess.go     the size and rate of a quota that shows no counts
//	sharing.go   other clients of the same quota
//	sort.go      which requests spend which quotas, without a policy
//	limits.go    the same with one, which contract.go reads
//	budget.go    a policy's limits in the store, with arrival.go and metered.go
//
// What a reply means is not decided here, but in package dialect.
package pacer

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// Config needs Advice and OnWait.
type Config struct {
	// Rules hold for every origin. Without them, quotas are learned from replies.
	Rules *rules.Rules
	// Store counts against the rules' limits, together with other processes.
	Store  store.Store
	Advice *rules.Advice
	// OnWait is called on the goroutine of a request that is held, and again if
	// its wait grows. until is zero if it is not known.
	OnWait func(r *http.Request, until time.Time)
}

// A Pacer paces one client's requests. It is safe for concurrent use, and runs
// no goroutine of its own.
type Pacer struct {
	config   Config
	contract *contract     // nil without a policy
	slots    chan struct{} // one element for each request in flight; nil if there is no cap
	ended    sync.Pool     // of *Call

	mu sync.Mutex
	// ticks orders sends and replies, which a clock may give the same instant.
	ticks   uint64
	origins table[originKey, *origin]
	queues  table[key, *queue]
	scopes  table[key, *scope] // without a policy
	quotas  table[key, *quota] // with one
}

// New returns a pacer that knows nothing of any API yet.
func New(config Config) *Pacer {
	p := &Pacer{config: config, ended: sync.Pool{New: func() any { return new(Call) }}}
	if config.Rules != nil {
		p.contract = newContract(config.Rules, config.Store)
	}
	if n := config.Advice.Concurrency; n > 0 {
		p.slots = make(chan struct{}, n)
	}
	return p
}

func (p *Pacer) tick() uint64 {
	p.ticks++
	return p.ticks
}

type originKey struct{ scheme, host string }

func originOf(r *http.Request) originKey {
	port := ":80"
	if r.URL.Scheme == "https" {
		port = ":443"
	}
	return originKey{r.URL.Scheme, strings.TrimSuffix(strings.ToLower(r.URL.Host), port)}
}

// An origin is what holds for a server as a whole.
type origin struct {
	originKey
	calls int // waiting or in flight
	// ahead is the least by which its clock is ahead of this one.
	ahead   time.Duration
	hasDate bool
	// refusesWith is the status of its last refusal.
	refusesWith int
	// capacity is the quota that its 503s reveal, if they turn out to be throttling.
	capacity *quota
}

func (o *origin) busy() bool { return o.calls > 0 }

// setClock learns from a Date header, which was written between sent and
// received, and rounded down to a second.
func (o *origin) setClock(date, sent, received time.Time) {
	least, most := date.Sub(received), date.Add(time.Second).Sub(sent)
	if !o.hasDate || least > o.ahead || most < o.ahead {
		o.ahead, o.hasDate = least, true
	}
}

// A key names state that belongs to one caller at one origin.
type key struct {
	origin *origin
	who    store.Caller
	what   uint64
}
