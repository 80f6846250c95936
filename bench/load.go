package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var errRefused = errors.New("a request was not admitted as it should be, so the figure would be of other work")

// An operation is one request by the caller with this key. It reports whether
// the request was admitted.
type operation func(key string) bool

// makeKeys returns the same n keys of 32 bytes on every run.
func makeKeys(n int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	}
	return keys
}

// A load is goroutines that each go round all of the keys, from different starts.
type load struct {
	keys       []string
	operations []operation // one for each goroutine
	next       []int       // kept between rounds, so that short ones still reach every key
	stride     int64       // operations between looks at the clock
}

// newLoad shows the limiter every key in a shuffled order. Its table is then
// full, and is not laid out in the order of the visits.
func newLoad(keys []string, goroutines int, newOperation func() operation) (*load, error) {
	l := &load{keys: keys, stride: 256} // a clock read costs as much as a decision in memory
	for g := range goroutines {
		l.operations = append(l.operations, newOperation())
		l.next = append(l.next, g*len(keys)/goroutines)
	}
	for _, i := range rand.Perm(len(keys)) {
		if !l.operations[0](keys[i]) {
			return nil, errRefused
		}
	}
	return l, nil
}

// stagger gives neighbouring keys different counts, as real callers have. Otherwise
// each answer would have the same numbers as the one before, which are cheaper to write.
func (l *load) stagger() {
	for i := 0; i < len(l.keys); i += 2 {
		l.operations[0](l.keys[i])
	}
}

// skew draws the visits from a Zipf distribution. They are many, so that they reach far more keys than a cache holds.
func (l *load) skew() {
	rank := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.1, 1, uint64(len(l.keys)-1))
	visits := make([]string, 2*len(l.keys))
	for i := range visits {
		visits[i] = l.keys[rank.Uint64()]
	}
	l.keys = visits
}

// round measures the wall time per operation, over all goroutines.
func (l *load) round(turn time.Duration) (sample, error) {
	var (
		before, after runtime.MemStats
		workers       sync.WaitGroup
		total         atomic.Int64
	)
	errs := make([]error, len(l.operations))
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range l.operations {
		workers.Go(func() {
			var done int64
			done, errs[g] = l.work(g, start.Add(turn))
			total.Add(done)
		})
	}
	workers.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	n := float64(total.Load())
	return sample{float64(elapsed.Nanoseconds()) / n, float64(after.Mallocs-before.Mallocs) / n}, errors.Join(errs...)
}

func (l *load) work(goroutine int, deadline time.Time) (done int64, err error) {
	do, keys, i := l.operations[goroutine], l.keys, l.next[goroutine]
	for ; done == 0 || time.Now().Before(deadline); done += l.stride {
		for range l.stride {
			if !do(keys[i]) {
				return done, errRefused
			}
			if i++; i == len(keys) {
				i = 0
			}
		}
	}
	l.next[goroutine] = i
	return done, nil
}
