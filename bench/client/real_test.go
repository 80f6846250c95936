package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/testkit/realserver"
)

// A realLimiter is someone else's, on loopback and the real clock.
type realLimiter struct {
	name  string
	start func(*testing.T) (url string)
	// It admits burst requests at once, and then rate a second: step of them at a time.
	burst, rate, step int
	// idle is how long after the burst that rate begins.
	idle time.Duration
}

var realLimiters = []realLimiter{
	{"nginx, 20/s, burst 20, 503", func(t *testing.T) string {
		return realserver.Nginx(t, realserver.Limit{Quota: 20, Window: time.Second}, 20).URL
	}, 20, 20, 1, 0},
	{"nginx, 10/s, no burst, 429", func(t *testing.T) string {
		return realserver.Nginx(t, realserver.Limit{Quota: 10, Window: time.Second, Status: 429}, 1).URL
	}, 1, 10, 1, 0},
	{"HAProxy, 25/s", func(t *testing.T) string {
		return realserver.HAProxy(t, realserver.Limit{Quota: 25, Window: time.Second}).URL
	}, 25, 25, 1, 0},
	{"express-rate-limit, 60 in 3 s", func(t *testing.T) string {
		return realserver.Express(t, realserver.Limit{Quota: 60, Window: 3 * time.Second}, nil).URL
	}, 60, 20, 60, 0},
	{"express-rate-limit, the same, IETF headers", func(t *testing.T) string {
		return realserver.Express(t, realserver.Limit{Quota: 60, Window: 3 * time.Second}, map[string]any{"standardHeaders": "draft-8"}).URL
	}, 60, 20, 60, 0},
	{"httprate, 60 in 3 s", func(t *testing.T) string {
		// Its windows count from when it is made, so that is left to the first request.
		api := sync.OnceValue(func() http.Handler { return httprateAPI(60, 3*time.Second) })
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { api().ServeHTTP(w, r) }))
		t.Cleanup(server.Close)
		return server.URL
	}, 60, 20, 1, 3 * time.Second},
}

// ideal returns the least time in which any client could do a job of so many seconds' worth.
func (l realLimiter) ideal(seconds int) time.Duration {
	return l.idle + time.Duration(seconds)*time.Second
}

// A sliding window's count begins to fade only when the next one opens. A client
// that asks without rest shows that httprate's ideal has to include that wait.
func TestHttprateAdmitsNoMoreUntilItsFirstWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 30
		l, n, start := realLimiters[len(realLimiters)-1], network{api: httprateAPI(60, 3*time.Second)}, time.Now()
		for range l.burst + seconds*l.rate {
			for isRefusal(n.answer(read(simulatedURL))) {
				time.Sleep(5 * time.Millisecond)
			}
		}
		if took := time.Since(start); (took - l.ideal(seconds)).Abs() > 50*time.Millisecond {
			t.Errorf("it took %v, and the ideal is said to be %v", took, l.ideal(seconds))
		}
	})
}

// job starts the limiter, and returns a run of so many seconds' worth of requests at it.
func (l realLimiter) job(t *testing.T, wrap wrapper, callers, seconds int) func() result {
	url, base := l.start(t), &http.Transport{MaxIdleConnsPerHost: callers}
	t.Cleanup(base.CloseIdleConnections)
	return func() result {
		return runRequests(wrap, base, callers, l.burst+seconds*l.rate/l.step*l.step, func(i int) *http.Request { return apis[0].Request(url, i) })
	}
}

// together overlaps runs, which mostly wait.
func together(jobs []func() result) []result {
	results := make([]result, len(jobs))
	var group sync.WaitGroup
	for i, job := range jobs {
		group.Go(func() { results[i] = job() })
	}
	group.Wait()
	return results
}

func TestRealLimitersLoseNothing(t *testing.T) {
	const callers = 16
	var jobs []func() result
	for _, l := range realLimiters {
		jobs = append(jobs, l.job(t, paced, callers, 3))
	}
	for i, got := range together(jobs) {
		if got.Lost > 0 || got.Refused > 3*callers {
			t.Errorf("%s: got %+v", realLimiters[i].name, got)
		}
	}
}

func TestRealTable(t *testing.T) {
	if !*sockets {
		t.Skip("it needs -sockets")
	}
	const seconds = 30
	var jobs []func() result
	for _, l := range realLimiters {
		jobs = append(jobs, l.job(t, paced, 1, seconds), l.job(t, paced, 16, seconds), l.job(t, retried, 16, seconds))
	}
	results := together(jobs)
	fmt.Println("| Limiter | 1 caller | 16 callers | go-retryablehttp, 16 callers |\n| --- | --: | --: | --: |")
	for i, l := range realLimiters {
		fmt.Printf("| %s |", l.name)
		for _, got := range results[3*i : 3*i+2] {
			fmt.Printf(" %d / %d / %.2f× |", got.Refused, got.Lost, got.took.Seconds()/l.ideal(seconds).Seconds())
		}
		fmt.Printf(" %d / %d |\n", results[3*i+2].Refused, results[3*i+2].Lost)
	}
}
