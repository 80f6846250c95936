// Package standin imitates the rate limits of well-known APIs and limiters, for
// tests of clients. They run on the time package's clock, so testing/synctest
// speeds them up. They share no code with cupo's own counting.
//
// Each names the documentation that it follows. Values are made up, and where a
// vendor does not say how it counts, a comment says what was assumed.
package standin

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"
)

// RefusedHeader marks every refusal, so that tests can count them. Clients make nothing of it.
const RefusedHeader = "Stand-In-Turned-Away"

// FreeHeader asks that a request not be counted if it is refused.
const FreeHeader = "Stand-In-Free"

// An API is a stand-in, with a job for it.
type API struct {
	Name string
	// New returns a server with its quotas whole. It answers at once.
	New func() http.Handler
	// Request returns the job's ith request.
	Request func(base string, i int) *http.Request
	// Job is the job's number of requests, and Within a number that stays inside the quotas.
	Job, Within int
	// Together is how many of its requests can run at once, if each holds more than it is charged in the end.
	Together int
	// Slow says that a success would really take seconds.
	Slow bool
	// GivesReset says that its answers tell when room comes.
	GivesReset bool
}

// serially lets a handler keep its counts without locks.
func serially(handler http.HandlerFunc) http.Handler {
	var mu sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handler(w, r)
	})
}

// A window opens with its first request.
type window struct {
	size, used int
	length     time.Duration
	end        time.Time
}

func (w *window) take() bool {
	if now := time.Now(); !now.Before(w.end) {
		w.used, w.end = 0, now.Add(w.length)
	}
	if w.used == w.size {
		return false
	}
	w.used++
	return true
}

func (w *window) left() int        { return w.size - w.used }
func (w *window) seconds() float64 { return time.Until(w.end).Seconds() }
func (w *window) resetAt() int64   { return w.end.Add(time.Second - 1).Unix() }

// windows makes a window for each key.
func windows(size int, length time.Duration) func(key string) *window {
	all := map[string]*window{}
	return func(key string) *window {
		if all[key] == nil {
			all[key] = &window{size: size, length: length}
		}
		return all[key]
	}
}

// A bucket starts full, and gains rate a second.
type bucket struct {
	size, rate, used float64
	at               time.Time
}

func perMinute(size float64) *bucket { return &bucket{size: size, rate: size / 60} }

func (b *bucket) left() float64 {
	b.used, b.at = max(b.used-b.rate*time.Since(b.at).Seconds(), 0), time.Now()
	return b.size - b.used
}

func (b *bucket) take(cost float64) bool {
	if b.left() < cost {
		return false
	}
	b.used += cost
	return true
}

// until returns how long it is until the bucket holds so much.
func (b *bucket) until(amount float64) time.Duration {
	return time.Duration(math.Ceil(max(amount-b.left(), 0)/b.rate*1000)) * time.Millisecond
}

func set[T any](w http.ResponseWriter, name string, value T) { w.Header().Set(name, fmt.Sprint(value)) }

func answer(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	set(w, RefusedHeader, 1)
	answer(w, status, format, args...)
}

// request has a JSON body, unless that is empty, and a credential in the named header.
func request(method, url, body, keyHeader string) *http.Request {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	if r.Header.Set(keyHeader, "Bearer made-up"); body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	return r
}

// gets makes GETs of a path with a place for the request's number.
func gets(format string) func(string, int) *http.Request {
	return func(base string, i int) *http.Request {
		return request(http.MethodGet, base+fmt.Sprintf(format, i), "", "Authorization")
	}
}
