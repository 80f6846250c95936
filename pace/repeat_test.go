package pace_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

var neverRepeat = pace.WithClient(policy.Client{NeverRepeat: []string{"/once/{id}"}})

func TestWhatIsRepeated(t *testing.T) {
	const key, failure = "Idempotency-Key: 1", 0
	for i, c := range []struct {
		line, header string
		first        http.HandlerFunc
		want         int
	}{
		{"POST / x", "", reply(429), 200},
		{"GET /once/1", "", reply(429), 200},
		{"POST / x", "", reply(504), 504},
		{"PATCH / x", "", reply(503, "Retry-After: 1"), 503},
		{"POST / x", "", lost, failure},
		{"POST / x", key, reply(504), 200},
		{"POST / x", key, lost, 200},
		{"GET /", "", reply(502), 200},
		{"PUT / x", "", reply(503), 200},
		{"DELETE /", "", lost, 200},
		{"GET /", "", reply(500), 500},
		{"GET /once/1", "", reply(504), 504},
		{"POST /once/1 x", key, lost, failure},
		{"GET /", "", reply(403), 403},
		{"GET /", "", quota(403, 60, 59, 5), 403},
		{"GET /", "", quota(403, 60, 0, 5), 200},
		{"POST / x", "", quota(403, 60, 0, 5), 403},
		{"GET /once/1", "", quota(409, 60, 0, 5), 409},
	} {
		bubble(t, fmt.Sprint(i, " ", c.line), func(t *testing.T) {
			a := serve(script(c.first, reply(200)))
			expect(t, a.client(neverRepeat), c.want, c.line, c.header)
			if calls := a.sent(); c.want != 200 {
				equal(t, "time", a.elapsed(), 2*latency)
			} else if len(calls) != 2 || calls[0].body != calls[1].body {
				t.Errorf("sent %v", calls)
			}
		})
	}
}

func TestAnUnknownOutcomeBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := serve(script(reply(503, "Retry-After: 7"), reply(502)))
		e := givesUp(t.Context(), t, a.client(), "GET /")
		calls := a.sent()
		between(t, "first pause", calls[1].at, 7*time.Second, 8*time.Second)
		between(t, "second pause", calls[2].at-calls[1].at, time.Second, 1200*time.Millisecond)
		equal(t, "time", a.elapsed(), calls[2].at+2*latency)
		equal(t, "error", e.Error(), "pace: gave up after 3 attempts (last status 502); the request may have been executed")
		equal(t, "waits reported", len(a.reported(pace.Waiting)), 2)
	})
}

func TestABackoffEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := serve(reply(503, "Retry-After: 60"))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if e := givesUp(ctx, t, a.client(), "GET /"); !errors.Is(e, context.Canceled) || a.elapsed() != time.Second {
			t.Errorf("got %v after %v", e, a.elapsed())
		}
	})
}

func failing(err error) pace.Option {
	return pace.WithBase(roundTripper(func(*http.Request) (*http.Response, error) { return nil, err }))
}

func TestAFailureToConnectExecutedNothing(t *testing.T) {
	for cause, attempts := range map[error]int{
		&net.OpError{Op: "dial", Err: errors.New("connection refused")}: 3,
		&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}:  1,
		&tls.CertificateVerificationError{Err: errors.New("expired")}:   1,
	} {
		for _, line := range []string{"GET /", "POST / x", "GET /once/1"} {
			bubble(t, line, func(t *testing.T) {
				e := givesUp(t.Context(), t, pace.New(failing(cause), neverRepeat), line)
				if e.MaybeExecuted || e.Attempts != attempts || !errors.Is(e, cause) {
					t.Errorf("got %v", e)
				}
			})
		}
	}
	bubble(t, "a request that net/http will not send", func(t *testing.T) {
		if e := givesUp(t.Context(), t, pace.New(), "GET ftp://api.test/"); e.MaybeExecuted || e.Attempts != 1 {
			t.Errorf("got %v", e)
		}
	})
	bubble(t, "a deadline while dialling", func(t *testing.T) {
		base := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, t.Context().Err()
		}}
		if e := givesUp(within(t, time.Second), t, pace.New(pace.WithBase(base)), "POST / x"); e.MaybeExecuted || !e.Timeout() {
			t.Errorf("got %v", e)
		}
	})
}

func TestErrorsShowNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const address = "http://me:secret@api.test/secret?key=secret"
		for _, base := range []pace.Option{pace.WithBase(serve(reply(429))), failing(&url.Error{Op: "Get", URL: address, Err: io.EOF})} {
			if e := givesUp(t.Context(), t, pace.New(base), "GET "+address, "Authorization: secret"); strings.Contains(e.Error(), "secret") {
				t.Errorf("got %v", e)
			}
		}
	})
}

// A trackedBody counts its Closes.
type trackedBody struct {
	io.Reader
	closes int
}

func (b *trackedBody) Close() error {
	b.closes++
	return nil
}

func TestABodyThatCannotBeReplayedGetsTheRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := request(t.Context(), "PUT / x")
		r.GetBody = nil
		resp, err := serve(reply(429)).client().RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		equal(t, "body", string(body), "Too Many Requests")
	})
}

func TestRequestsAreLeftAloneAndTheirBodiesClosed(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		option  pace.Option
	}{
		"repeated":        {script(reply(429), reply(200)), neverRepeat},
		"given up":        {reply(429), neverRepeat},
		"too long a wait": {reply(429, "Retry-After: 3600"), neverRepeat},
		"invalid options": {reply(200), pace.WithPolicy(perMinute(-1))},
	} {
		bubble(t, name, func(t *testing.T) {
			var bodies []*trackedBody
			r := request(t.Context(), "POST /once/1 x")
			r.GetBody = func() (io.ReadCloser, error) {
				bodies = append(bodies, &trackedBody{Reader: strings.NewReader("x")})
				return bodies[len(bodies)-1], nil
			}
			r.Body, _ = r.GetBody()
			before := r.Clone(r.Context())
			_, _ = serve(c.handler).client(c.option).RoundTrip(r)
			for _, body := range bodies {
				equal(t, "closes", body.closes, 1)
			}
			if r.GetBody, before.GetBody = nil, nil; r.Body != before.Body || !reflect.DeepEqual(r, before) {
				t.Errorf("the request became %+v", r)
			}
		})
	}
}

func answering(status int, body func() io.ReadCloser) pace.Option {
	return pace.WithBase(roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: body()}, nil
	}))
}

func TestDrainingIsBounded(t *testing.T) {
	once := pace.WithClient(policy.Client{Attempts: 1})
	bubble(t, "in size", func(t *testing.T) {
		long := &trackedBody{Reader: strings.NewReader(strings.Repeat("x", 1<<20))}
		e := givesUp(t.Context(), t, pace.New(once, answering(429, func() io.ReadCloser { return long })), "GET /")
		kept, _ := io.ReadAll(e.Response.Body)
		equal(t, "kept", len(kept), 64<<10)
		equal(t, "closes", long.closes, 1)
	})
	bubble(t, "in time", func(t *testing.T) {
		start := time.Now()
		stalled, _ := io.Pipe()
		_ = givesUp(t.Context(), t, pace.New(once, answering(429, func() io.ReadCloser { return stalled })), "GET /")
		equal(t, "time", time.Since(start), time.Second)
	})
}

func TestASlotIsHeldUntilTheBodyIsOver(t *testing.T) {
	concurrent := policy.ByAddress(policy.Limit{Name: "l", Quota: 1, Algorithm: policy.Concurrent})
	for name, option := range map[string]pace.Option{"concurrency": pace.WithClient(policy.Client{Concurrency: 1}), "a concurrent limit": pace.WithPolicy(concurrent)} {
		bubble(t, name, func(t *testing.T) {
			c := serve(reply(200)).client(option)
			resp, err := c.RoundTrip(request(t.Context(), "GET /"))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "attempts meanwhile", givesUp(within(t, time.Minute), t, c, "GET /").Attempts, 0)
			_, _ = io.ReadAll(resp.Body)
			expect(t, c, 200, "GET /")
			resp.Body.Close()
			crowd(t, c, 5, 2, "GET /")
		})
	}
}

func TestInvalidOptionsFailEveryRequest(t *testing.T) {
	st := memstore.New()
	defer st.Close()
	for want, option := range map[string]pace.Option{
		"quota":            pace.WithPolicy(perMinute(-1)),
		"client.share":     pace.WithClient(policy.Client{Share: 2}),
		"needs WithPolicy": pace.WithStore(st),
	} {
		if _, err := try(t.Context(), pace.New(option, failing(io.EOF)), "POST /"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
