// The tests of this package know a gateway only by its address, so that every
// way of serving can be held to the same suite. start is the one place that
// knows how to run one.
package gateway_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/gateway"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

const (
	patience = 20 * time.Second       // only a failing test waits this long
	brief    = 200 * time.Millisecond // a timeout that a test waits for
)

const contract = `
key: {header: X-Api-Key}
headers: {Left: "${hour.remaining}"}
limits:
  hour:   {quota: 1000000, window: 1h, algorithm: anchored, refund_status: [5xx]}
  slot:   {quota: 1, algorithm: concurrent}
  closed: {quota: 0, window: 1h}
  host:   {quota: 1, window: 1h, algorithm: anchored, per: header.X-Forwarded-Host}
  brake:  {quota: 0, window: 1h, count_status: [200], blocks: counted}
  fair:   {quota: 1, window: 1h, algorithm: anchored, refund_status: [4xx]}
  gate:   {quota: 1, window: 1h, per: ip, count_status: [401], blocks: unknown}
routes:
  - {paths: [/gate], limits: [gate]}
  - {paths: [/fair], limits: [fair]}
  - {paths: [/brake], limits: [brake]}
  - {paths: [/slot], limits: [slot]}
  - {paths: [/closed], limits: [closed]}
  - {paths: [/host], limits: [host]}
`

// A rig is a running gateway.
type rig struct {
	*testing.T
	addr, url string
	client    *http.Client
	log       logBuffer
	beginStop func()
	stopped   chan struct{}
	// asked tells a receiver that is waiting for it that the store has been asked something.
	asked chan struct{}
}

type option func(*gateway.Config)

// hideSockets has clients served as on Windows, where a socket cannot be read without waiting.
var hideSockets bool

// TestMain runs the suite with and without that.
func TestMain(m *testing.M) {
	status := m.Run()
	if status == 0 {
		hideSockets = true
		status = m.Run()
	}
	os.Exit(status)
}

// An opaqueListener hides its connections' sockets.
type opaqueListener struct{ net.Listener }

func (l opaqueListener) Accept() (net.Conn, error) {
	type halfCloser interface {
		net.Conn
		CloseWrite() error
		SetLinger(seconds int) error
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ halfCloser }{conn.(halfCloser)}, nil
}

// start runs a gateway in front of upstream until the test ends.
func start(t *testing.T, upstream string, options ...option) *rig {
	t.Helper()
	t.Log("sockets hidden:", hideSockets)
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	if hideSockets {
		ln = opaqueListener{ln}
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &rig{T: t, addr: ln.Addr().String(), beginStop: cancel, stopped: make(chan struct{}), asked: make(chan struct{})}

	c := gateway.Config{Upstream: must(gateway.ParseUpstream(upstream))}
	c.Server.Logger = slog.New(slog.NewTextHandler(&g.log, nil))
	c.Server.DrainTimeout = time.Millisecond
	for _, apply := range options {
		apply(&c)
	}
	counters := memstore.New(memstore.WithClock(g.now))
	c.Engine = must(engine.New(must(policy.Parse("contract.yaml", []byte(contract))),
		engine.Config{Store: counters, Network: c.Network, Logger: c.Server.Logger}))
	g.url = c.Server.URL(ln.Addr())
	g.client = newClient(t, (*http.Protocols).SetHTTP1)

	go func() {
		defer close(g.stopped)
		defer counters.Close()
		if err := gateway.Serve(ctx, ln, c); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		await(t, g.stopped, "the gateway to stop")
		if strings.Contains(g.log.String(), "panic") {
			t.Errorf("the log has a panic:\n%s", g.log.String())
		}
	})
	return g
}

// now is the store's clock, which stands still.
func (g *rig) now() time.Time {
	select {
	case g.asked <- struct{}{}:
	default:
	}
	return time.Unix(1_800_000_000, 0)
}

// api runs an upstream that speaks HTTP/1.1 and h2c, and returns its URL.
func api(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewUnstartedServer(handler)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	t.Cleanup(s.Close)
	return s.URL
}

// A seen is a request as the API got it.
type seen struct {
	*http.Request
	body string
}

// witness runs an API that reports each whole request before it answers 200.
func witness(t *testing.T) (string, chan seen) {
	requests := make(chan seen, 16)
	return api(t, func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			requests <- seen{r, string(body)}
		}
	}), requests
}

// testTLS borrows httptest's certificate, which is valid for loopback.
var testTLS = sync.OnceValues(func() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return &tls.Config{Certificates: s.TLS.Certificates}, s.Client().Transport.(*http.Transport).TLSClientConfig
})

func withTLS(c *gateway.Config) { c.Server.TLS, _ = testTLS() }

func newClient(t *testing.T, enable func(*http.Protocols, bool)) *http.Client {
	_, trust := testTLS()
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: trust.Clone(), DisableCompression: true}
	// The client shares the gateway's heap, and by default reads 4 MiB ahead.
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10}
	enable(transport.Protocols, true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

type starter func(upstream string, options ...option) *rig

// overEachProtocol runs test once for each way in which a client can connect.
func overEachProtocol(t *testing.T, test func(*testing.T, starter)) {
	for _, p := range []struct {
		name    string
		enable  func(*http.Protocols, bool)
		options []option
	}{
		{"http1", (*http.Protocols).SetHTTP1, nil},
		{"http1-tls", (*http.Protocols).SetHTTP1, []option{withTLS}},
		{"h2c", (*http.Protocols).SetUnencryptedHTTP2, nil},
		{"h2", (*http.Protocols).SetHTTP2, []option{withTLS}},
	} {
		t.Run(p.name, func(t *testing.T) {
			test(t, func(upstream string, options ...option) *rig {
				g := start(t, upstream, append(options, p.options...)...)
				g.client = newClient(t, p.enable)
				return g
			})
		})
	}
}

// open sends a request and returns as soon as the answer starts. Headers are "Name: value".
func (g *rig) open(method, path string, body io.Reader, headers ...string) *http.Response {
	g.Helper()
	r := must(http.NewRequestWithContext(g.Context(), method, g.url+path, body))
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	res, err := g.client.Do(r)
	if err != nil {
		g.Fatal(err)
	}
	g.Cleanup(func() { _ = res.Body.Close() })
	return res
}

func (g *rig) get(path string, headers ...string) reply {
	g.Helper()
	return readReply(g.T, g.open("GET", path, nil, headers...))
}

// awaitFreeSlot returns the first answer from /slot that is not a refusal.
func (g *rig) awaitFreeSlot() reply {
	g.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if res := g.get("/slot?probe"); res.StatusCode != http.StatusTooManyRequests {
			return res
		}
	}
	g.Fatal("the slot was never released")
	return reply{}
}

type reply struct {
	*http.Response
	body string
}

func readReply(t *testing.T, res *http.Response) reply {
	t.Helper()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		t.Fatalf("reading the answer: %v", err)
	}
	return reply{res, string(body)}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func await[T any](t *testing.T, c <-chan T, what string) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// lines returns all of a header's values, so that a repeated one shows.
func lines(header http.Header, name string) string { return strings.Join(header.Values(name), "|") }
