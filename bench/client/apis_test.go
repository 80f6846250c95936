package client

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/httprate"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/cupo/cupo/internal/testkit/standin"
	"github.com/cupo/cupo/pace"
)

// apis are what a client with no policy is measured on. httprate is the real
// one, since it runs on the virtual clock too.
var apis = slices.Concat(standin.Limiters, []standin.API{
	{Name: "httprate, 100/min", New: func() http.Handler { return httprateAPI(100, time.Minute) }, Request: standin.Limiters[0].Request, Job: 500, GivesReset: true},
}, standin.Vendors)

const (
	apiSeeds = 2
	// firstRequest is the longest that the others wait for it.
	firstRequest = 300 * time.Millisecond
)

func httprateAPI(size int, window time.Duration) http.Handler {
	everyone := func(*http.Request) (string, error) { return "", nil }
	limiter := httprate.NewRateLimiter(size, window, httprate.WithKeyFuncs(everyone))
	return limiter.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func isRefusal(resp *http.Response) bool {
	return resp.StatusCode != http.StatusOK || resp.Header.Get(standin.RefusedHeader) != ""
}

// A wrapper makes a client out of the transport that leads to an API.
type wrapper func(base http.RoundTripper) http.RoundTripper

func direct(base http.RoundTripper) http.RoundTripper { return base }
func paced(base http.RoundTripper) http.RoundTripper  { return pace.New(pace.WithBase(base)) }

// retried is go-retryablehttp as it comes.
func retried(base http.RoundTripper) http.RoundTripper {
	client := retryablehttp.NewClient()
	client.HTTPClient, client.Logger = &http.Client{Transport: base}, nil
	return &retryablehttp.RoundTripper{Client: client}
}

type result struct {
	tally
	took time.Duration
}

// runRequests has callers share so many requests.
func runRequests(wrap wrapper, base http.RoundTripper, callers, requests int, request func(i int) *http.Request) result {
	var refused, lost, taken atomic.Int64
	client := wrap(roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(r)
		if err == nil && isRefusal(resp) {
			refused.Add(1)
		}
		return resp, err
	}))
	start := time.Now()
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for i := int(taken.Add(1)); i <= requests; i = int(taken.Add(1)) {
				resp, err := client.RoundTrip(request(i))
				if err != nil || isRefusal(resp) {
					lost.Add(1)
				}
				if err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
		})
	}
	group.Wait()
	return result{tally{refused.Load(), lost.Load()}, time.Since(start)}
}

// simulateAPI runs a job on a virtual clock. With no wrapper the client is the
// ideal one, whose requests stand at the API's door and enter as soon as there is room.
func simulateAPI(t *testing.T, api standin.API, wrap wrapper, callers, requests int, seed uint64) (r result) {
	synctest.Test(t, func(*testing.T) {
		d, work := newDice(seed, 0), newDice(seed, 1)
		time.Sleep(d.between(0, time.Minute))
		n := &network{api: api.New(), dice: d}
		var doors sync.Map // one request at a time tries each quota
		enter := n.answer
		if wrap == nil {
			wrap, enter = direct, func(r *http.Request) *http.Response {
				_, channel, _ := strings.Cut(r.URL.Path, "/channels/")
				found, _ := doors.LoadOrStore(channel, make(chan struct{}, 1))
				door := found.(chan struct{})
				door <- struct{}{}
				defer func() { <-door }()
				for r.Header.Set(standin.FreeHeader, "1"); ; time.Sleep(25 * time.Millisecond) {
					if resp := n.answer(r); !isRefusal(resp) {
						return resp
					}
					r.Body, _ = r.GetBody()
				}
			}
		}
		r = runRequests(wrap, roundTripper(func(r *http.Request) (*http.Response, error) {
			n.travel()
			defer n.travel()
			resp := enter(r)
			if api.Slow && !isRefusal(resp) {
				time.Sleep(work.between(time.Second, 5*time.Second))
			}
			return resp, nil
		}), callers, requests, func(i int) *http.Request { return api.Request(simulatedURL, i) })
	})
	return r
}

// sampleAPI sums the runs of so many seeds.
func sampleAPI(t *testing.T, api standin.API, wrap wrapper, callers, requests int, seeds uint64) (sum result) {
	for seed := range seeds {
		r := simulateAPI(t, api, wrap, callers, requests, seed)
		sum = result{tally{sum.Refused + r.Refused, sum.Lost + r.Lost}, sum.took + r.took}
	}
	return sum
}

func (r result) over(other result) float64 { return float64(r.took) / float64(other.took) }

func TestWithNoPolicyNothingIsLostOrSlow(t *testing.T) {
	for _, api := range apis {
		t.Run(api.Name, func(t *testing.T) {
			allowed := 2.0
			if api.GivesReset {
				allowed = 1.1
			}
			var got result
			for _, callers := range []int{1, 16} {
				got = sampleAPI(t, api, paced, callers, api.Job, apiSeeds)
				if slowdown := got.over(sampleAPI(t, api, nil, callers, api.Job, apiSeeds)); got.Lost > 0 || slowdown > allowed {
					t.Errorf("%d callers lost %d, and took %.2f times the ideal", callers, got.Lost, slowdown)
				}
			}
			if peer := sampleAPI(t, api, retried, 16, api.Job, apiSeeds); got.Refused*5 > peer.Refused {
				t.Errorf("pace was refused %d times, and go-retryablehttp %d", got.Refused, peer.Refused)
			}
		})
	}
}

func TestWithinTheQuotaPaceIsAsFastAsGoingDirect(t *testing.T) {
	for name, api := range map[string]standin.API{
		"no headers":  {New: func() http.Handler { return standin.Nginx(1e6, 1e6, 503) }, Request: apis[0].Request},
		"a window":    {New: func() http.Handler { return standin.Express(5000, time.Hour) }, Request: apis[0].Request},
		"slow tokens": {New: standin.OpenAI, Request: standin.Prompts("/v1/chat/completions", "Authorization", 0), Slow: true},
	} {
		const requests = 200
		for _, callers := range []int{1, 16} {
			if slowdown := sampleAPI(t, api, paced, callers, requests, 10).over(sampleAPI(t, api, direct, callers, requests, 10)); slowdown > 1.1 {
				t.Errorf("%s: %d callers took %.2f times as long", name, callers, slowdown)
			}
		}
	}
}

func TestAJobThatJustFitsIsAsFastAsGoingDirect(t *testing.T) {
	for _, api := range apis {
		if api.Within == 0 {
			continue
		}
		if slowdown := sampleAPI(t, api, paced, 16, api.Within, 10).over(sampleAPI(t, api, direct, 16, api.Within, 10)); slowdown > 1.1 {
			t.Errorf("%s took %.2f times as long", api.Name, slowdown)
		}
	}
}

// capacity returns how many of a job's requests the API admits at one instant.
func capacity(t *testing.T, api standin.API) (requests int) {
	synctest.Test(t, func(*testing.T) {
		for n := (network{api: api.New()}); !isRefusal(n.answer(api.Request(simulatedURL, requests+1))); {
			requests++
		}
	})
	return requests
}

// The first request goes alone, which shows in a job that takes only a few round trips.
func TestAnyJobThatFitsIsSlowedOnlyByItsFirstRequest(t *testing.T) {
	const seeds = 3
	for _, api := range apis {
		fits := cmp.Or(api.Together, capacity(t, api))
		for _, percent := range []int{50, 80, 95} {
			for _, callers := range []int{1, 4, 16, 64} {
				requests := max(fits*percent/100, 1)
				got, plain := sampleAPI(t, api, paced, callers, requests, seeds), sampleAPI(t, api, direct, callers, requests, seeds)
				if got.Refused > 0 || got.over(plain) > 1.1 && got.took-plain.took > seeds*firstRequest {
					t.Errorf("%s, %d%%, %d callers: got %+v in %v, and going direct takes %v", api.Name, percent, callers, got.tally, got.took/seeds, plain.took/seeds)
				}
			}
		}
	}
}

// exactResets looks like express-rate-limit, but its windows really last until their resets, so to go early is to be refused.
func exactResets(size int, window time.Duration) http.Handler {
	var mu sync.Mutex
	var reset int64
	used := 0
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.Unix() >= reset {
			used, reset = 0, now.Add(window).Unix()
		}
		used++
		w.Header().Set("X-RateLimit-Limit", fmt.Sprint(size))
		w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(size-used, 0)))
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(reset))
		if used > size {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
}

func TestGoingEarlyCostsOneRefusalAtMost(t *testing.T) {
	api := standin.API{New: func() http.Handler { return exactResets(10, 5*time.Second) }, Request: apis[0].Request}
	for seed := range uint64(10) {
		if got, ideal := simulateAPI(t, api, paced, 1, 150, seed), simulateAPI(t, api, nil, 1, 150, seed); got.Refused > 1 || got.over(ideal) > 1.1 {
			t.Errorf("seed %d: got %+v, and %.2f times the ideal", seed, got.tally, got.over(ideal))
		}
	}
}

func TestShortWindowsAreNearTheIdeal(t *testing.T) {
	for _, window := range []time.Duration{3 * time.Second, 10 * time.Second} {
		for name, start := range map[string]func(int, time.Duration) http.Handler{"express-rate-limit": standin.Express, "httprate": httprateAPI, "exact resets": exactResets} {
			api := standin.API{New: func() http.Handler { return start(30, window) }, Request: apis[0].Request}
			got, ideal := sampleAPI(t, api, paced, 16, 330, apiSeeds), sampleAPI(t, api, nil, 16, 330, apiSeeds)
			if got.Lost > 0 || got.Refused > 2*apiSeeds || got.over(ideal) > 1.1 {
				t.Errorf("%s, %v: got %+v, and %.2f times the ideal", name, window, got.tally, got.over(ideal))
			}
		}
	}
}

func TestAPITable(t *testing.T) {
	if *seeds == 0 {
		t.Skip("it needs -seeds")
	}
	mean := func(sum int64) string {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(sum)/float64(*seeds)), ".0")
	}
	fmt.Println("| API | Requests | 1 caller | go-retryablehttp | 16 callers | go-retryablehttp | Within the quota |\n| --- | --: | --: | --: | --: | --: | --: |")
	for _, api := range apis {
		fmt.Printf("| %s | %d |", api.Name, api.Job)
		for _, callers := range []int{1, 16} {
			run := func(wrap wrapper) result { return sampleAPI(t, api, wrap, callers, api.Job, *seeds) }
			got, peer := run(paced), run(retried)
			fmt.Printf(" %s / %s / %.2f× | %s / %s |", mean(got.Refused), mean(got.Lost), got.over(run(nil)), mean(peer.Refused), mean(peer.Lost))
		}
		if api.Within > 0 {
			fmt.Printf(" %.2f×", sampleAPI(t, api, paced, 16, api.Within, *seeds).over(sampleAPI(t, api, direct, 16, api.Within, *seeds)))
		}
		fmt.Println(" |")
	}
}

// reserving admits a call only if all of its max_tokens fit, and has given back the most of them when it answers.
func reserving() http.Handler {
	const size, reserved, used = 20_000, 8000, 400
	var mu sync.Mutex
	left, at := float64(size), time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		left, at = min(left+size*time.Since(at).Minutes(), size), time.Now()
		fits := left >= reserved
		if fits {
			left -= used
		}
		w.Header().Set("X-RateLimit-Limit-Output-Tokens", fmt.Sprint(size))
		w.Header().Set("X-RateLimit-Remaining-Output-Tokens", fmt.Sprint(int(left)))
		w.Header().Set("X-RateLimit-Reset-Output-Tokens", fmt.Sprintf("%.3fs", (size-left)/size*60))
		if !fits {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
}

func TestAnAPIThatWantsRoomForMaxTokensIsGivenIt(t *testing.T) {
	large := apis[slices.IndexFunc(apis, func(api standin.API) bool { return strings.Contains(api.Name, "max_tokens") })]
	api := standin.API{New: reserving, Request: large.Request, Slow: true}
	got, ideal := sampleAPI(t, api, paced, 16, 300, apiSeeds), sampleAPI(t, api, nil, 16, 300, apiSeeds)
	if got.Lost > 0 || got.Refused > 16*apiSeeds || got.over(ideal) > 1.1 {
		t.Errorf("got %+v, and %.2f times the ideal", got.tally, got.over(ideal))
	}
}
