package client

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// windows is how many windows' worth of requests a client has to make.
const windows = 3

var examples = []string{"by-address", "tiered", "minute-and-day"}

// A contract is an example policy, whose first limit is the one that reads run into.
type contract struct {
	*policy.Policy
	limit *policy.Limit
}

func load(name string) contract {
	p, err := policy.Load("../../examples/" + name + ".yaml")
	if err != nil {
		panic(err)
	}
	return contract{p, &p.Limits[0]}
}

func (c contract) window() time.Duration { return c.limit.Window.Duration() }
func (c contract) requests() int         { return windows * int(c.limit.Quota) }
func (c contract) refusal() int          { return cmp.Or(c.Reject.Status, http.StatusTooManyRequests) }

// saysReset reports whether a success says when the window ends.
func (c contract) saysReset() bool { return len(c.Headers.Presets) > 0 }

// serve returns an API that enforces the contract.
func (c contract) serve(t *testing.T, st store.Store) http.Handler {
	lim, err := cupo.New(c.Policy, cupo.WithStore(st))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { st.Close() })
	return lim.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// conditions are what the ideal client knows beyond the contract.
type conditions struct {
	// elapsed is how much of the first window is over at the start.
	elapsed   time.Duration
	roundTrip time.Duration
	// left is what others leave of each window's quota.
	left int64
}

// ideal returns how long the work takes a client that knows the server's
// windows, is never refused, and sends each request as soon as its goroutines
// and the advice that it follows allow.
func (c contract) ideal(who contender, in conditions) time.Duration {
	var advice policy.Client
	if who.advised {
		advice = c.Client
	}
	share := int64(float64(c.limit.Quota) * cmp.Or(advice.Share, 1))
	var gap time.Duration
	if advice.Spread {
		gap = c.window() / time.Duration(share)
	}
	inFlight := who.processes * min(who.goroutines, cmp.Or(advice.Concurrency, who.goroutines))

	free := make([]time.Duration, inFlight)
	spent := map[time.Duration]int64{} // by the window's end
	var next time.Duration
	for i := range c.requests() {
		at := max(next, free[i%inFlight])
		end := (at + in.elapsed).Truncate(c.window()) + c.window() - in.elapsed
		if spent[end] == min(share, in.left) {
			at, end = end, end+c.window()
		}
		spent[end]++
		next, free[i%inFlight] = at+gap, at+in.roundTrip
	}
	return slices.Max(free)
}
