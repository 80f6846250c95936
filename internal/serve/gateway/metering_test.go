package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/gateway"
	"github.com/cupo/cupo/internal/serve/server"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// A meteredFront is the gateway or the middleware, with a limit "units" and one slot.
type meteredFront struct {
	*testing.T
	address   string
	engine    *engine.Engine
	isGateway bool
	unmetered atomic.Int64
}

// meterWithBoth runs a test against both front ends. A nil api cannot be reached.
func meterWithBoth(t *testing.T, units, more string, api http.HandlerFunc, test func(*meteredFront)) {
	for _, name := range []string{"gateway", "middleware"} {
		t.Run(name, func(t *testing.T) {
			p, err := policy.Parse("p.yaml", fmt.Appendf(nil, "key: {header: K}\nlimits:\n  slot: {quota: 9, algorithm: concurrent}\n"+
				"  units: {quota: 10_000, window: 1000h, algorithm: anchored, %s}\n%s", units, more))
			if err != nil {
				t.Fatal(err)
			}
			f, memory, logger := &meteredFront{T: t, isGateway: name == "gateway"}, memstore.New(), slog.New(slog.DiscardHandler)
			defer memory.Close()
			f.engine, err = engine.New(p, engine.Config{Store: memory, Logger: logger, Hook: func(e event.Event) {
				if e.Kind == event.Unmetered {
					f.unmetered.Add(1)
				}
			}})
			if err != nil {
				t.Fatal(err)
			}
			defer f.engine.Close()
			behind := httptest.NewServer(api)
			defer behind.Close()
			front := httptest.NewUnstartedServer(f.engine.Middleware(api))
			defer front.Close()
			if f.address = front.Listener.Addr().String(); api == nil {
				behind.Close()
			}
			if f.isGateway {
				ctx, stop := context.WithCancel(t.Context())
				stopped, origin := make(chan error), &url.URL{Scheme: "http", Host: behind.Listener.Addr().String()}
				go func() {
					stopped <- gateway.Serve(ctx, front.Listener, gateway.Config{Engine: f.engine, Upstream: origin, Server: server.Config{Logger: logger}})
				}()
				defer func() { stop(); _ = <-stopped }()
			} else {
				front.Start()
			}
			test(f)
		})
	}
}

// open sends a POST with these further lines of its head, and then a body.
func (f *meteredFront) open(path, lines, body string) net.Conn {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = conn.Close() })
	if !strings.Contains(lines, "chunked") {
		lines += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	}
	go fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: h\r\nK: k\r\n%s\r\n%s", path, lines, body)
	return conn
}

func (f *meteredFront) post(path, lines, body string) (*http.Response, string) {
	conn := f.open(path, lines, body)
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		res, err := http.ReadResponse(in, nil)
		if err != nil {
			return new(http.Response), ""
		}
		if text, _ := io.ReadAll(res.Body); res.StatusCode != 100 {
			return res, string(text)
		}
	}
}

// wantCharged waits for the requests so far to finish.
func (f *meteredFront) wantCharged(units, unmetered int64) {
	f.Helper()
	var usage []engine.Usage
	redistest.Await(f, "the slots to be free", func() bool {
		usage, _ = f.engine.Usage(f.Context(), f.engine.Subject("k"))
		return usage[0].Used == 0
	})
	if usage[1].Used != units || f.unmetered.Load() != unmetered {
		f.Errorf("charged %d with %d unmetered, want %d with %d", usage[1].Used, f.unmetered.Load(), units, unmetered)
	}
}

const (
	chatPath   = "/v1/chat/completions"
	chatPrompt = `{"stream":true,"max_tokens":492}` // 8 tokens, so 500 are reserved
	chatWord   = "data: {\"choices\":[{\"delta\":{\"content\":\"eight by\"}}]}\n\n"
	chatUsage  = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":20}}\n\n"
)

func answering(status int, contentType, body string, then func(http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		if _, _ = io.WriteString(w, body); then != nil {
			w.(http.Flusher).Flush()
			then(w, r)
		}
	}
}

func TestWhatEachEndingCosts(t *testing.T) {
	const json, stream, tokens, rows = "application/json", "text/event-stream", "cost_from: llm.total", "cost_from: body.n"
	const reserves = "routes: [{cost: {units: 700}}]"
	breaks := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	trails := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(http.TrailerPrefix+"x-cost", "41.5") }
	for name, c := range map[string]struct {
		units, more        string
		api                http.HandlerFunc
		charged, unmetered int64
	}{
		"usage":                 {tokens, "", answering(200, stream, chatWord+chatUsage, nil), 30, 0},
		"an error":              {tokens, "", answering(429, json, `{"error":{}}`, nil), 0, 0},
		"an error with usage":   {tokens, "", answering(400, json, `{"usage":{"input_tokens":9}}`, nil), 9, 0},
		"a refund":              {tokens + ", refund_status: 4xx", "", answering(400, json, `{"usage":{"input_tokens":9}}`, nil), 0, 0},
		"no usage":              {tokens, "", answering(200, json, `{}`, nil), 500, 1},
		"no usage, a set cost":  {tokens, reserves, answering(200, json, `{}`, nil), 700, 1},
		"no usage, much text":   {tokens, "", answering(200, stream, strings.Repeat(chatWord, 400), nil), 808, 1},
		"a broken stream":       {tokens, "", answering(200, stream, chatWord, breaks), 10, 0},
		"broken after usage":    {tokens, "", answering(200, stream, chatWord+chatUsage, breaks), 30, 0},
		"broken JSON":           {tokens, "", answering(200, json, `{"choices":[`, breaks), 500, 0},
		"the highest price":     {tokens + ", prices: {a: {input: 3, output: 0.1}, b: 0.05}", "", answering(200, stream, chatUsage, nil), 32, 0},
		"rows":                  {rows, reserves, answering(200, json, `{"n":20000}`, nil), 20_000, 0},
		"no rows":               {rows, reserves, answering(200, json, `{}`, nil), 700, 1},
		"an error and no rows":  {rows, reserves, answering(500, json, `{}`, nil), 0, 0},
		"rows that break off":   {rows, reserves, answering(200, stream, "data: {\"n\":5}\n\n", breaks), 700, 0},
		"a trailer":             {"cost_from: header.X-Cost", reserves, answering(200, json, "{}", trails), 42, 0},
		"broken before trailer": {"cost_from: X-Cost", reserves, answering(200, json, "{}", breaks), 700, 0},
		"the dearer reading":    {rows, "routes: [{paths: [/v1/chat/completions], cost: {units: 30}}, {cost: 20}]", answering(204, json, "", nil), 30, 0},
	} {
		t.Run(name, func(t *testing.T) {
			meterWithBoth(t, c.units, c.more, c.api, func(f *meteredFront) {
				path := chatPath
				if name == "the dearer reading" {
					path += ".json"
				}
				if _, body := f.post(path, "", chatPrompt); c.units == tokens && strings.Contains(body, "prompt_tokens") {
					f.Errorf("the client got %q", body)
				}
				f.wantCharged(c.charged, c.unmetered)
			})
		})
	}
}

func TestLeavingBeforeTheAnswerKeepsTheReservation(t *testing.T) {
	arrived := make(chan struct{})
	proxy := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
		w.WriteHeader(502) // as httputil.ReverseProxy does
	}
	meterWithBoth(t, "cost_from: llm.total, refund_status: 5xx", "", proxy, func(f *meteredFront) {
		conn := f.open(chatPath, "", chatPrompt)
		<-arrived
		_ = conn.Close()
		f.wantCharged(500, 0)
	})
}

func TestAnAPIThatGivesNoAnswer(t *testing.T) {
	hangsUp := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	}
	for input, api := range map[int64]http.HandlerFunc{0: nil, 8: hangsUp} {
		meterWithBoth(t, "cost_from: llm.total", "", api, func(f *meteredFront) {
			if !f.isGateway {
				return
			}
			if res, _ := f.post(chatPath, "", chatPrompt); res.StatusCode != 502 {
				f.Errorf("got %d", res.StatusCode)
			}
			f.wantCharged(input, 0)
		})
	}
}

func TestAnEstimateFitsTheQuotaAndItsRefusalSaysNotToRetry(t *testing.T) {
	meterWithBoth(t, "cost_from: llm.total", "reject: {headers: {X-Spent: '${name}'}}", answering(200, "application/json", `{"usage":{"total_tokens":3}}`, nil), func(f *meteredFront) {
		for _, want := range []string{"200  ", "429 false units"} {
			res, _ := f.post(chatPath, "", `{"max_tokens":1e30}`)
			if got := fmt.Sprint(res.StatusCode, " ", res.Header.Get("X-Should-Retry"), " ", res.Header.Get("X-Spent")); got != want {
				f.Errorf("got %q, want %q", got, want)
			}
			f.wantCharged(3, 0)
		}
	})
}

func TestAHeldBodyReachesTheAPI(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s", r.Header.Get("Accept-Encoding"), body)
	}
	long, huge := `{"user":"a","pad":"`+strings.Repeat("x", 500_000)+`"}`, strings.Repeat("x", 1<<20+1)
	chunked := func(body string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body) }
	const inChunks, encodings = "Transfer-Encoding: chunked\r\n", "Accept-Encoding: br, gzip\r\n"
	for units, cases := range map[string][][3]string{
		"per: body.user": {
			{encodings, long, "br, gzip " + long}, {inChunks, chunked(long), " " + long}, {"Expect: 100-continue\r\n", long, " " + long}, {inChunks, "0\r\n\r\n", " "},
			{inChunks, chunked(huge), "The request's body is over 1 MiB.\n"}, {inChunks, "zz\r\n", "The request's body is malformed.\n"},
		},
		"per: body.user, shadow: true": {{inChunks, chunked(huge + huge), " " + huge + huge}, {"", huge, " " + huge}, {"", "user=a&user=b", " user=a&user=b"}},
		"cost_from: llm.input": {
			{encodings, `{"stream":false}`, `gzip {"stream":false}`},
			{encodings + inChunks, chunked(`{"stream":true}`), `identity {"stream":true,"stream_options":{"include_usage":true}}`},
			{"Content-Type: multipart/form-data; boundary=b\r\n", huge, " " + huge},
		},
	} {
		meterWithBoth(t, units, "", echo, func(f *meteredFront) {
			for _, c := range cases {
				if _, got := f.post(chatPath, c[0], c[1]); got != c[2] {
					f.Errorf("%s, %q: got %d bytes, %.80q", units, c[0], len(got), got)
				}
			}
		})
	}
}
