package client

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

const (
	// Each way takes from leastDelay to mostDelay, and one in stallOdds up to mostStall longer.
	leastDelay, mostDelay = 10 * time.Millisecond, 60 * time.Millisecond
	stallOdds, mostStall  = 50, 500 * time.Millisecond
	meanRoundTrip         = leastDelay + mostDelay + mostStall/stallOdds
	// mostSkew is how far the server's clock may be off, either way.
	mostSkew = 30 * time.Second

	simulatedURL = "http://api.test"
)

// dice are a seeded source that goroutines can share.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{rand: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) between(least, most time.Duration) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return least + time.Duration(d.rand.Int64N(int64(most-least)))
}

// A network reaches an API whose clock is off. Its delays reorder requests and replies.
type network struct {
	api  http.Handler
	skew time.Duration
	dice *dice
}

func (n *network) serverTime() time.Time { return time.Now().Add(n.skew) }

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.travel()
	defer n.travel()
	return n.answer(r), nil
}

func (n *network) travel() {
	time.Sleep(n.dice.between(leastDelay, mostDelay))
	if n.dice.between(0, stallOdds) == 0 {
		time.Sleep(n.dice.between(0, mostStall))
	}
}

func (n *network) answer(r *http.Request) *http.Response {
	arrived := *r
	arrived.RemoteAddr = "192.0.2.1:1234"
	w := httptest.NewRecorder()
	w.Header().Set("Date", n.serverTime().UTC().Format(http.TimeFormat))
	n.api.ServeHTTP(w, &arrived)
	resp := w.Result()
	resp.Request = r
	return resp
}

// intrude spends half of the quota in each window's length, at random instants,
// with the client's key and address. It ignores refusals.
func (n *network) intrude(ctx context.Context, c contract, d *dice) {
	instants := make([]time.Duration, c.limit.Quota/2)
	for start := time.Now(); ; start = start.Add(c.window()) {
		for i := range instants {
			instants[i] = d.between(0, c.window())
		}
		slices.Sort(instants)
		for _, at := range instants {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(start.Add(at))):
				n.answer(read(simulatedURL)).Body.Close()
			}
		}
	}
}

// simulate runs a contender on a virtual clock. The seed sets the skew, the
// starting phase, the delays and the stranger, but not pace's jitter or the scheduler.
func simulate(t *testing.T, c contract, who contender, stranger bool, seed uint64) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		d := newDice(seed, 0)
		n := &network{skew: d.between(-mostSkew, mostSkew), dice: d}
		n.api = c.serve(t, memstore.New(memstore.WithClock(n.serverTime), memstore.WithMaxCallers(16)))
		time.Sleep(untilNext(c.window(), n.serverTime()))

		in := conditions{elapsed: d.between(0, c.window()), roundTrip: meanRoundTrip, left: c.limit.Quota}
		if stranger {
			in.left /= 2
			go n.intrude(t.Context(), c, newDice(seed, 1))
		}
		time.Sleep(in.elapsed)
		if !stranger && c.limit.Algorithm == policy.Anchored {
			in.elapsed = 0
		}

		var shared store.Store
		if who.processes > 1 {
			shared = memstore.New(memstore.WithMaxCallers(1024))
			defer shared.Close()
		}
		o = who.race(c.ideal(who, in), func() tally { return who.work(c, simulatedURL, n, shared) })
	})
	return o
}

// untilNext returns how long it is from now until a clock window begins.
func untilNext(window time.Duration, now time.Time) time.Duration {
	return window - time.Duration(now.UnixNano())%window
}
