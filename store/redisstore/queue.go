package redisstore

import (
	"runtime"
	"slices"
	"sync"

	"github.com/cupo/cupo/store"
)

const (
	// maxBatch bounds how long one call keeps Redis from its other clients.
	maxBatch = 128
	// maxCharges ends a batch sooner if its requests meet many limits. Lua
	// unpacks no more than 8,000 keys.
	maxCharges = 1024
	// eagerSenders is how many batches leave without being full. With two, Redis
	// works on one while this process works on the other.
	eagerSenders = 2
	// maxSenders bounds the connections to one server.
	maxSenders = 16
)

// A request is charges that Redis decides in one step, and then the answer.
type request struct {
	counters *counters
	charges  []store.Charge
	// audit has the counters' marks read. bare has them left out, along with all
	// that the node remembers, so that the call has a single key.
	audit, bare bool
	now         int64
	err         error
	done        chan struct{}
	copies      []store.Charge // room for charges that must outlive their caller
}

// newRequest returns a request to be freed.
func (c *counters) newRequest(charges []store.Charge) *request {
	r := c.store.requests.Get().(*request)
	r.counters, r.charges, r.audit, r.bare = c, charges, false, false
	return r
}

func (r *request) free() {
	pool := &r.counters.store.requests
	r.counters, r.charges, r.err = nil, nil, nil
	pool.Put(r)
}

// A queue gathers the requests that arrive while others are on their way.
// None waits for a batch to fill for longer than the call before it takes.
type queue struct {
	sync.Mutex
	waiting []*request
	senders int
	out     int // requests on their way
	// load is how many were on their way or waiting when the last reply came. A second batch waits
	// for half as many, since a small batch and a large one leave Redis idle between them.
	load int
}

// submit returns when r has its answer.
func (s *Store) submit(r *request) {
	batch := s.queue.add(r)
	if len(batch) == 1 { // a lone request needs no other goroutine
		s.answer(batch)
		batch = s.queue.next()
	}
	if batch != nil {
		go s.drain(batch)
	}
	<-r.done
}

// add may return a batch. That makes its caller a sender, who must
// answer the batch and then ask for the next. A bare request shares no call.
func (q *queue) add(r *request) []*request {
	q.Lock()
	defer q.Unlock()
	if r.bare {
		q.senders, q.out = q.senders+1, q.out+1
		return []*request{r}
	}
	q.waiting = append(q.waiting, r)
	return q.take()
}

// next returns a sender's next batch, or nil to retire it.
func (q *queue) next() []*request {
	q.Lock()
	defer q.Unlock()
	q.senders--
	return q.take()
}

// take returns a batch for a new sender, if one is due.
func (q *queue) take() []*request {
	due := q.senders == 0 ||
		q.senders < eagerSenders && len(q.waiting) >= q.load/2 ||
		q.senders < maxSenders && len(q.waiting) >= maxBatch
	if !due || len(q.waiting) == 0 {
		return nil
	}
	n := 0
	for charges := 0; n < min(len(q.waiting), maxBatch) && charges < maxCharges; n++ {
		charges += len(q.waiting[n].charges)
	}
	batch := slices.Clone(q.waiting[:n])
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.senders, q.out = q.senders+1, q.out+n
	return batch
}

func (s *Store) drain(batch []*request) {
	for ; batch != nil; batch = s.queue.next() {
		s.answer(batch)
		// Goroutines that can run now may add to the next batch, and a call costs
		// as much as ten decisions. An idle process goes on at once.
		runtime.Gosched()
	}
}

// answer sends a batch and wakes its callers.
func (s *Store) answer(batch []*request) {
	s.send(batch)
	q := &s.queue
	q.Lock()
	q.load, q.out = q.out+len(q.waiting), q.out-len(batch)
	q.Unlock()
	for _, r := range batch {
		r.done <- struct{}{}
	}
}

// A task is a charge that no caller waits for: an audit's look or a lease's renewal.
type task struct {
	counters *counters
	charge   store.Charge
}

// sendTasks leaves those that fail to their next turn.
func (s *Store) sendTasks(tasks []task) {
	for some := range slices.Chunk(tasks, maxBatch) {
		var batch []*request
		for _, t := range some {
			if s.outageOf(t.charge.Caller) == nil {
				r := t.counters.newRequest([]store.Charge{t.charge})
				r.audit, batch = true, append(batch, r)
			}
		}
		s.send(batch)
		for _, r := range batch {
			r.free()
		}
	}
}
