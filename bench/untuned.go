package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// A variant is the middleware with one thing changed from the plain case: one
// fixed limit, three headers and 10k keys.
type variant struct {
	name    string
	policy  func(*policy.Policy)
	options func() []cupo.Option
	keys    func() []string
	// request shapes the one request, and returns the line in which each key goes.
	request func(*http.Request) []string
	refused bool
}

func counted(algorithm policy.Algorithm) variant {
	return variant{name: algorithm.String(), policy: func(p *policy.Policy) {
		if p.Limits[0].Algorithm = algorithm; algorithm == policy.Concurrent {
			p.Limits[0].Window = policy.Window{}
		}
	}}
}

var variants = []variant{
	{name: "plain"},
	counted(policy.Anchored), counted(policy.Sliding), counted(policy.Bucket), counted(policy.Concurrent),
	{name: "a month in a time zone", policy: func(p *policy.Policy) {
		p.Limits[0].Window, p.Limits[0].Timezone = policy.Window{Calendar: policy.Month}, time.FixedZone("", 3600)
	}},
	{name: "default headers", policy: func(p *policy.Policy) { p.Headers = policy.Headers{} }},
	{name: "refused", refused: true, policy: func(p *policy.Policy) { p.Limits[0].Quota = 0 }},
	{name: "10 routes", policy: addRoutes(10), request: atRoute(9)},
	{name: "1,000 routes", policy: addRoutes(1000), request: atRoute(999)},
	{name: "100,000 `callers` entries", policy: addCallers},
	{name: "ten limits", policy: func(p *policy.Policy) {
		for i := range 9 {
			p.Limits = append(p.Limits, policy.Limit{Name: fmt.Sprint("limit-", i), Quota: ample, Window: policy.Every(time.Duration(i+2) * time.Minute)})
		}
	}},
	{name: "keys of 1 kB", keys: func() []string {
		keys := makeKeys(tenThousand.keys)
		for i := range keys {
			keys[i] = strings.Repeat(keys[i], 32)
		}
		return keys
	}},
	{
		name:    "IPv6 behind three proxies",
		policy:  func(p *policy.Policy) { p.Key = policy.Key{} },
		options: func() []cupo.Option { return []cupo.Option{cupo.WithTrustedProxies("fd00::/8")} },
		keys: func() (lines []string) {
			for i := range tenThousand.keys {
				lines = append(lines, fmt.Sprintf("2001:db8:%x::1, fd00::1, fd00::2", i))
			}
			return lines
		},
		request: func(r *http.Request) []string {
			r.RemoteAddr, r.Header["X-Forwarded-For"] = "[fd00::3]:4000", []string{""}
			return r.Header["X-Forwarded-For"]
		},
	},
	{name: "a flood on a full table", keys: func() []string { return makeKeys(million.keys) }, options: holding(100_000)},
	{name: "1M callers", keys: func() []string { return makeKeys(million.keys) }},
	{name: "10M callers", keys: func() []string { return makeKeys(10 * million.keys) }, options: holding(10 * million.keys)},
}

func holding(callers int) func() []cupo.Option {
	return func() []cupo.Option {
		return []cupo.Option{cupo.WithStore(memstore.New(memstore.WithMaxCallers(callers)))}
	}
}

func addRoutes(n int) func(*policy.Policy) {
	return func(p *policy.Policy) {
		for i := range n {
			p.Routes = append(p.Routes, policy.Route{Paths: []string{fmt.Sprintf("/v1/things-%d/{id}", i)}, Limits: []string{p.Limits[0].Name}})
		}
	}
}

func atRoute(i int) func(*http.Request) []string {
	return func(r *http.Request) []string {
		r.URL.Path = fmt.Sprintf("/v1/things-%d/42", i)
		return r.Header[keyHeader]
	}
}

func addCallers(p *policy.Policy) {
	p.Callers = map[string]policy.Caller{}
	for _, key := range makeKeys(100_000) {
		p.Callers[cupo.KeyID(key)] = policy.Caller{Quotas: policy.Quotas{p.Limits[0].Name: 2 * ample}}
	}
}

// untunedRows look for cliffs, so they have no peers.
func untunedRows() (rows []row) {
	for _, v := range variants {
		rows = append(rows, row{"Untuned, " + v.name, "ns", goal{}, []contender{{"cupo", v.start}}})
	}
	return append(rows, row{"Untuned, loading 1,000 routes and 100,000 `callers`", "ms", goal{}, []contender{{"cupo", loading(100_000)}}})
}

func (v variant) start() (trial, error) {
	p := policy.ByKey(keyHeader, policy.PerMinute(ample))
	p.Headers.Presets = []policy.Preset{policy.XRateLimit}
	if v.policy != nil {
		v.policy(p)
	}
	var options []cupo.Option
	if v.options != nil {
		options = v.options()
	}
	lim, err := cupo.New(p, options...)
	if err != nil {
		return trial{}, err
	}
	keys := makeKeys(tenThousand.keys)
	if v.keys != nil {
		keys = v.keys()
	}
	l, err := newLoad(keys, 1, func() operation { return v.operation(lim) })
	if err == nil {
		l.stagger()
	}
	return trial{l.round, func() { lim.Close() }}, err
}

func (v variant) operation(lim *cupo.Limiter) operation {
	handler := lim.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	r, w := httptest.NewRequest(http.MethodGet, "/fields", nil), &response{header: http.Header{}}
	line := []string{""}
	if r.Header[keyHeader] = line; v.request != nil {
		line = v.request(r)
	}
	return func(key string) bool {
		line[0] = key
		clear(w.header)
		handler.ServeHTTP(w, r)
		return (w.status == http.StatusTooManyRequests) == v.refused
	}
}

// loading times a reload, which is also all that a start does with a policy.
func loading(callers int) func() (trial, error) {
	return func() (trial, error) {
		text := largePolicy(callers)
		small := policy.ByAddress(oneLimit...)
		small.Name = "large" // a reload cannot rename
		lim, err := cupo.New(small)
		return trial{stop: func() { lim.Close() }, round: func(time.Duration) (sample, error) {
			start := time.Now()
			p, err := policy.Parse("large.yaml", text)
			if err == nil {
				err = lim.Reload(p)
			}
			return sample{time.Since(start).Seconds() * 1000, noAllocs}, err
		}}, err
	}
}

func largePolicy(callers int) []byte {
	var text strings.Builder
	text.WriteString("key: {header: Authorization}\nlimits: {minute: {quota: 60, window: 1m}}\nroutes:\n")
	for i := range 1000 {
		text.WriteString("  - {paths: ['/v1/things-" + strconv.Itoa(i) + "/{id}'], limits: [minute]}\n")
	}
	text.WriteString("callers:\n")
	for _, key := range makeKeys(callers) {
		text.WriteString("  " + cupo.KeyID(key) + ": {quotas: {minute: 600}}\n")
	}
	return []byte(text.String())
}
