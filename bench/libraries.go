package main

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/go-chi/httprate"
	"github.com/puzpuzpuz/xsync/v4"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmem "github.com/throttled/throttled/v2/store/memstore"
	"golang.org/x/time/rate"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

const keyHeader = "Authorization"

// A library builds in-process limiters: cupo with its defaults, and each peer
// with the quickest settings that it has.
type library struct {
	name string
	open func(limits []policy.Limit) (limiter, error)
	// hasMiddleware is false for a library that knows nothing of HTTP.
	hasMiddleware bool
}

type limiter struct {
	allow      operation
	middleware func(http.Handler) http.Handler // sets the three X-RateLimit headers
	close      func()
}

// closing returns a limiter that also ends something that it stands on.
func (l limiter) closing(end func()) limiter {
	closeFirst := l.close
	l.close = func() { closeFirst(); end() }
	return l
}

var libraries = []library{
	{"cupo", openCupo, true},
	{"go-limiter", stacked(openGoLimiter), true},
	{"httprate", stacked(openHTTPRate), true},
	{"throttled", stacked(openThrottled), true},
	{"x/time/rate + xsync", stacked(openTimeRate), false},
}

func openCupo(limits []policy.Limit) (limiter, error) { return openCupoWith(limits) }

// openCupoOn closes st with the limiter.
func openCupoOn(st store.Store, limits []policy.Limit) (limiter, error) {
	lim, err := openCupoWith(limits, cupo.WithStore(st))
	if err != nil {
		st.Close()
		return limiter{}, err
	}
	return lim.closing(func() { st.Close() }), nil
}

func openCupoWith(limits []policy.Limit, options ...cupo.Option) (limiter, error) {
	p := policy.ByKey(keyHeader, limits...)
	p.Headers.Presets = []policy.Preset{policy.XRateLimit}
	lim, err := cupo.New(p, options...)
	if err != nil {
		return limiter{}, err
	}
	return limiterOf(lim), nil
}

func limiterOf(lim *cupo.Limiter) limiter {
	return limiter{
		allow: func(key string) bool {
			d, err := lim.Allow(context.Background(), key)
			return err == nil && d.Allowed
		},
		middleware: lim.Middleware,
		close:      func() { lim.Close() },
	}
}

// stacked gives a peer several limits in the only way it has: a limiter for each.
func stacked(openOne func(quota int, window time.Duration) (limiter, error)) func([]policy.Limit) (limiter, error) {
	var open func([]policy.Limit) (limiter, error)
	open = func(limits []policy.Limit) (limiter, error) {
		first, err := openOne(int(limits[0].Quota), limits[0].Window.Duration())
		if err != nil || len(limits) == 1 {
			return first, err
		}
		rest, err := open(limits[1:])
		return limiter{
			allow:      func(key string) bool { return first.allow(key) && rest.allow(key) },
			middleware: func(next http.Handler) http.Handler { return first.middleware(rest.middleware(next)) },
			close:      func() { first.close(); rest.close() },
		}, err
	}
	return open
}

// keyOf is the quickest that a peer can be given: no canonicalizing, no trimming.
func keyOf(r *http.Request) string { return r.Header[keyHeader][0] }

func openGoLimiter(quota int, window time.Duration) (limiter, error) {
	table, err := memorystore.New(&memorystore.Config{Tokens: uint64(quota), Interval: window, DisablePurge: true})
	if err != nil {
		return limiter{}, err
	}
	middleware, err := httplimit.NewMiddleware(table, func(r *http.Request) (string, error) { return keyOf(r), nil })
	return limiter{
		allow: func(key string) bool {
			_, _, _, ok, err := table.Take(context.Background(), key)
			return err == nil && ok
		},
		middleware: middleware.Handle,
		close:      func() { table.Close(context.Background()) },
	}, err
}

func openHTTPRate(quota int, window time.Duration) (limiter, error) {
	// It has no Allow, but with no headers to write it never touches the response.
	silent := httprate.NewRateLimiter(quota, window, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
	withHeaders := httprate.NewRateLimiter(quota, window)
	request := new(http.Request)
	return limiter{
		allow: func(key string) bool { return !silent.OnLimit(nil, request, key) },
		middleware: func(next http.Handler) http.Handler {
			// Its own Handler would copy the key.
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !withHeaders.RespondOnLimit(w, r, keyOf(r)) {
					next.ServeHTTP(w, r)
				}
			})
		},
		close: func() {},
	}, nil
}

func openThrottled(quota int, window time.Duration) (limiter, error) {
	table, err := throttledmem.NewCtx(0) // unbounded, which spares it an LRU
	if err != nil {
		return limiter{}, err
	}
	gcra, err := throttled.NewGCRARateLimiterCtx(table, throttled.RateQuota{MaxRate: throttled.PerDuration(quota, window), MaxBurst: quota - 1})
	if err != nil {
		return limiter{}, err
	}
	gcra.SetMaxCASAttemptsLimit(math.MaxInt) // by default it fails on a contended key
	middleware := &throttled.HTTPRateLimiterCtx{RateLimiter: gcra, VaryBy: varyByKey{}}
	return limiter{
		allow: func(key string) bool {
			limited, _, err := gcra.RateLimitCtx(context.Background(), key, 1)
			return err == nil && !limited
		},
		middleware: middleware.RateLimit,
		close:      func() {},
	}, nil
}

type varyByKey struct{}

func (varyByKey) Key(r *http.Request) string { return keyOf(r) }

func openTimeRate(quota int, window time.Duration) (limiter, error) {
	buckets := xsync.NewMap[string, *rate.Limiter]()
	newBucket := func() (*rate.Limiter, bool) {
		return rate.NewLimiter(rate.Limit(float64(quota)/window.Seconds()), quota), false
	}
	return limiter{
		allow: func(key string) bool {
			bucket, _ := buckets.LoadOrCompute(key, newBucket)
			return bucket.Allow()
		},
		close: func() {},
	}, nil
}
