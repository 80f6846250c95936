package pace_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
)

// latency is how long an api takes each way.
const latency = 10 * time.Millisecond

// bubble runs a test on a virtual clock, which starts at midnight UTC.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A call is a request as an api saw it. Its status is zero if the reply was lost.
type call struct {
	at         time.Duration
	path, body string
	status     int
}

// An api is a base transport that leads to a handler, and keeps a log.
type api struct {
	handler http.Handler
	start   time.Time

	mu                 sync.Mutex
	calls              []call
	events             []pace.Event
	inFlight, mostBusy int
}

func serve(handler http.HandlerFunc) *api { return &api{handler: handler, start: time.Now()} }

const lose = "Lose-This-Reply"

func lost(w http.ResponseWriter, _ *http.Request) { w.Header().Set(lose, "1") }

func (a *api) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
		r.Body.Close()
	}
	a.mu.Lock()
	n := len(a.calls)
	a.calls = append(a.calls, call{at: a.elapsed(), path: r.URL.Path, body: string(body)})
	a.inFlight++
	a.mostBusy = max(a.mostBusy, a.inFlight)
	a.mu.Unlock()

	time.Sleep(latency)
	w := httptest.NewRecorder()
	w.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	received := arrived(r)
	received.Body = io.NopCloser(bytes.NewReader(body))
	a.handler.ServeHTTP(w, received)
	time.Sleep(latency)

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inFlight--; w.Header().Get(lose) != "" {
		return nil, io.ErrUnexpectedEOF
	}
	a.calls[n].status = w.Code
	return w.Result(), nil
}

func arrived(r *http.Request) *http.Request {
	r = r.Clone(context.Background())
	r.RemoteAddr, r.RequestURI, r.Body = "192.0.2.1:1234", r.URL.RequestURI(), http.NoBody
	return r
}

func (a *api) elapsed() time.Duration { return time.Since(a.start) }

// stranger spends n requests of the client's quota, behind its back.
func (a *api) stranger(n int, line string) {
	for range n {
		a.handler.ServeHTTP(httptest.NewRecorder(), arrived(request(context.Background(), line)))
	}
}

func (a *api) client(options ...pace.Option) *pace.Transport {
	return pace.New(append(options, pace.WithBase(a), pace.WithHook(func(e pace.Event) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.events = append(a.events, e)
	}))...)
}

func (a *api) sent() []call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

func (a *api) answered(status int) int {
	return len(slices.DeleteFunc(a.sent(), func(c call) bool { return c.status != status }))
}

func (a *api) reported(kind pace.EventKind) []pace.Event {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.events), func(e pace.Event) bool { return e.Kind != kind })
}

// reply answers with a status and header lines.
func reply(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		setHeader(w.Header(), header)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, http.StatusText(status))
	}
}

// quota answers with a limit, what remains, and the seconds until the reset.
func quota(status, limit, remaining, reset int, header ...string) http.HandlerFunc {
	return reply(status, append(header, "RateLimit-Limit: "+strconv.Itoa(limit), "RateLimit-Remaining: "+strconv.Itoa(remaining), "RateLimit-Reset: "+strconv.Itoa(reset))...)
}

// script gives each request the next step, and the last step from then on.
func script(steps ...http.HandlerFunc) http.HandlerFunc {
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		step := steps[0]
		if len(steps) > 1 {
			steps = steps[1:]
		}
		mu.Unlock()
		step(w, r)
	}
}

func example(t testing.TB, name string) *policy.Policy {
	t.Helper()
	p, err := policy.Load("../examples/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// enforce puts cupo's own middleware in front of next.
func enforce(t *testing.T, p *policy.Policy, next http.HandlerFunc) *api {
	t.Helper()
	limiter, err := cupo.New(p)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { limiter.Close() })
	return serve(limiter.Middleware(next).ServeHTTP)
}

// withAndWithout runs a test of an API with a client that has its policy, and one that has not.
func withAndWithout(t *testing.T, p *policy.Policy, test func(*testing.T, *api, *pace.Transport)) {
	for name, known := range map[string]*policy.Policy{"with the policy": p, "with no options": nil} {
		bubble(t, name, func(t *testing.T) {
			a := enforce(t, p, reply(200))
			test(t, a, a.client(pace.WithPolicy(known)))
		})
	}
}

func setHeader(h http.Header, lines []string) {
	for _, line := range lines {
		if name, value, ok := strings.Cut(line, ": "); ok {
			h.Set(name, value)
		}
	}
}

// request reads a line like "POST /path body". The path may be a whole URL.
func request(ctx context.Context, line string, header ...string) *http.Request {
	method, rest, _ := strings.Cut(line, " ")
	url, body, _ := strings.Cut(rest, " ")
	if url[0] == '/' {
		url = "http://api.test" + url
	}
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Header.Set("Authorization", "Bearer first")
	setHeader(r.Header, header)
	return r
}

func try(ctx context.Context, c http.RoundTripper, line string, header ...string) (status int, err error) {
	resp, err := c.RoundTrip(request(ctx, line, header...))
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func expect(t *testing.T, c http.RoundTripper, want int, line string, header ...string) {
	t.Helper()
	if status, err := try(t.Context(), c, line, header...); status != want {
		t.Errorf("%s: got %d, %v; want %d", line, status, err, want)
	}
}

func givesUp(ctx context.Context, t *testing.T, c http.RoundTripper, line string, header ...string) *pace.Error {
	t.Helper()
	status, err := try(ctx, c, line, header...)
	e, ok := errors.AsType[*pace.Error](err)
	if !ok {
		t.Fatalf("%s: got %d, %v; want a *pace.Error", line, status, err)
	}
	return e
}

// crowd has callers each make some requests, all of which must succeed.
func crowd(t *testing.T, c http.RoundTripper, callers, each int, line string) {
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range each {
				expect(t, c, 200, line)
			}
		})
	}
	all.Wait()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func between[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
