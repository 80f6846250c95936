package client

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/store"
)

// A contender is a client, and how many of it share the work.
type contender struct {
	name                  string
	processes, goroutines int
	// advised says that it follows the policy's client section.
	advised bool
	// transport makes one process's client. shared is nil if there is only one.
	transport func(c contract, base http.RoundTripper, shared store.Store) http.RoundTripper
}

var (
	withPolicy = []contender{
		{"pace, policy, 1 goroutine", 1, 1, true, paceWithPolicy},
		{"pace, policy, 64 goroutines", 1, 64, true, paceWithPolicy},
		{"pace, policy, 4 × 16 on one store", 4, 16, true, paceWithPolicy},
	}
	unconfigured = []contender{
		{"pace, no options, 1 goroutine", 1, 1, false, paceAlone},
		{"pace, no options, 64 goroutines", 1, 64, false, paceAlone},
	}
	retrying = contender{"go-retryablehttp, 64 goroutines", 1, 64, false, retryable}
	peers    = []contender{
		{"go-retryablehttp, 1 goroutine", 1, 1, false, retryable},
		retrying,
		{"x/time/rate, 64 goroutines", 1, 64, false, documentedRate},
	}
)

func paceWithPolicy(c contract, base http.RoundTripper, shared store.Store) http.RoundTripper {
	options := []pace.Option{pace.WithBase(base), pace.WithPolicy(c.Policy)}
	if shared != nil {
		options = append(options, pace.WithStore(shared))
	}
	return pace.New(options...)
}

func paceAlone(_ contract, base http.RoundTripper, _ store.Store) http.RoundTripper {
	return pace.New(pace.WithBase(base))
}

// retryable is set up by someone who has read the contract. By default it would
// not repeat a 409, and without Retry-After would give up within a window.
func retryable(c contract, base http.RoundTripper, _ store.Store) http.RoundTripper {
	client := retryablehttp.NewClient()
	client.HTTPClient, client.Logger = &http.Client{Transport: base}, nil
	client.RetryWaitMin, client.RetryWaitMax = c.window(), c.window()
	client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if err == nil && resp.StatusCode == c.refusal() {
			return true, nil
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	return &retryablehttp.RoundTripper{Client: client}
}

// documentedRate has a burst of 1, since any more would overrun a window.
func documentedRate(c contract, base http.RoundTripper, _ store.Store) http.RoundTripper {
	limiter := rate.NewLimiter(rate.Every(c.window()/time.Duration(c.limit.Quota)), 1)
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if err := limiter.Wait(r.Context()); err != nil {
			return nil, err
		}
		return base.RoundTrip(r)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// work is one process's part of the requests. It returns how many were refused
// on the way, and how many never succeeded.
func (who contender) work(c contract, url string, base http.RoundTripper, shared store.Store) tally {
	var refused, lost, taken atomic.Int64
	client := &http.Client{Transport: who.transport(c, roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(r)
		if err == nil && resp.StatusCode == c.refusal() {
			refused.Add(1)
		}
		return resp, err
	}), shared)}
	var group sync.WaitGroup
	for range who.goroutines {
		group.Go(func() {
			for taken.Add(1) <= int64(c.requests()/who.processes) {
				if !succeeds(client, url) {
					lost.Add(1)
				}
			}
		})
	}
	group.Wait()
	return tally{refused.Load(), lost.Load()}
}

func succeeds(client *http.Client, url string) bool {
	resp, err := client.Do(read(url))
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}

func read(url string) *http.Request {
	r, _ := http.NewRequest(http.MethodGet, url+"/documents", nil)
	r.Header.Set("Authorization", "Bearer key")
	return r
}

type tally struct{ Refused, Lost int64 }

// An outcome is one run's tally, and its time over the ideal time.
type outcome struct {
	tally
	slowdown float64
}

// race runs a contender's processes side by side.
func (who contender) race(ideal time.Duration, process func() tally) outcome {
	start, tallies := time.Now(), make(chan tally)
	for range who.processes {
		go func() { tallies <- process() }()
	}
	var o outcome
	for range who.processes {
		t := <-tallies
		o.Refused, o.Lost = o.Refused+t.Refused, o.Lost+t.Lost
	}
	o.slowdown = float64(time.Since(start)) / float64(ideal)
	return o
}
