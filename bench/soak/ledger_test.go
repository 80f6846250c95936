//go:build linux

package soak

import (
	"slices"
	"sync"
	"testing"
	"time"
)

type span struct{ from, to time.Time }

func windowOf(t time.Time) int64 { return t.UnixNano() / int64(window) }

// A record is a request that was decided at some time within its span.
type record struct {
	span
	refused, arrived bool
}

// A tally bounds what a window admitted. A request whose span crosses into the
// next window may belong to either, so no verdict depends on the machine's speed.
type tally struct {
	atLeast, atMost int
	refused         bool
}

// A ledger follows one caller's windows in one store.
type ledger struct {
	mu      sync.Mutex
	windows map[int64]tally
}

func (l *ledger) add(r record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.windows == nil {
		l.windows = map[int64]tally{}
	}
	first, last := windowOf(r.from), windowOf(r.to)
	for w := first; w <= last; w++ {
		t := l.windows[w]
		if !r.refused {
			t.atMost++
		}
		if first == last && r.arrived {
			t.atLeast++
		}
		t.refused = t.refused || first == last && r.refused
		l.windows[w] = t
	}
}

// outageQuota is a quota from each of two nodes, and from Redis before and after it restarts.
const outageQuota = 4 * quota

func (l *ledger) judge(t *testing.T, store string, o *outages) {
	var exact, touched, excess, outageExcess int
	for w, got := range l.windows {
		allowed := quota
		if o.touch(w) {
			touched++
			allowed, outageExcess = outageQuota, max(outageExcess, got.atLeast-quota)
		} else {
			excess = max(excess, got.atLeast-quota)
			if got.refused && got.atMost < quota {
				t.Errorf("%s: window %d refused after only %d of %d", store, w, got.atMost, quota)
			}
			if got.atLeast == quota {
				exact++
			}
		}
		if got.atLeast > allowed {
			t.Errorf("%s: %d requests reached the API in window %d, which allows %d", store, got.atLeast, w, allowed)
		}
	}
	t.Logf("%s: %d windows of %d; %d proved exact, worst excess %d; %d touched by an outage, worst excess %d",
		store, len(l.windows), quota, exact, excess, touched, outageExcess)
}

// outages are the times when a gateway may have done without Redis.
type outages struct {
	mu       sync.Mutex
	spans    []span
	asked    time.Time
	failures float64
}

func (o *outages) add(s span) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.spans = append(o.spans, s)
}

// observe takes the gateways' count of failures. A call fails up to half a
// second after it was made, so the outage may be older than the last look.
func (o *outages) observe(asked time.Time, failures float64) {
	if failures != o.failures {
		o.add(span{o.asked.Add(-500 * time.Millisecond), time.Now()})
	}
	o.asked, o.failures = asked, failures
}

func (o *outages) touch(w int64) bool {
	return o != nil && slices.ContainsFunc(o.spans, func(s span) bool { return windowOf(s.from) <= w && w <= windowOf(s.to) })
}
