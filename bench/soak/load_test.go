//go:build linux

package soak

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A load is every client of a site. Each waits for its answer, so a busy
// machine slows the load down and does not pile it up.
type load struct {
	*site
	client                *http.Client
	file, redis           ledger
	flooding              atomic.Bool
	serial                atomic.Int64
	requests, paced, lost atomic.Int64
}

func startLoad(ctx context.Context, running *sync.WaitGroup, s *site) *load {
	l := &load{site: s, client: &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	for range quota {
		l.metered(s.gateways[0], &l.file) // heavier than any made-up key, before the first flood
	}
	for i, g := range s.gateways {
		ledger := []*ledger{&l.file, &l.redis, &l.redis}[i]
		every(ctx, running, window/(2*quota), func() { l.metered(g, ledger) })
		every(ctx, running, 10*time.Millisecond, func() { l.flood(g) })
	}
	for range 4 {
		every(ctx, running, window/quota, l.throughPace)
	}
	for _, p := range append([]*process{s.pace}, s.gateways...) {
		var turn int
		every(ctx, running, 200*time.Millisecond, func() {
			turn++
			l.misbehave(p, oddities[turn%len(oddities)])
		})
		every(ctx, running, window, func() { l.dawdle(ctx, p) })
	}
	return l
}

func every(ctx context.Context, running *sync.WaitGroup, period time.Duration, do func()) {
	running.Go(func() {
		tick := time.NewTicker(period)
		defer tick.Stop()
		for ; ctx.Err() == nil; <-tick.C {
			do()
		}
	})
}

func (l *load) nextID() string { return strconv.FormatInt(l.serial.Add(1), 10) }

// get fails the test if the answer is missing or belongs to another request.
func (l *load) get(p *process, path, key string) (status int, _ http.Header) {
	l.requests.Add(1)
	req, _ := http.NewRequest(http.MethodGet, "http://"+p.Listen+path, nil)
	req.Header.Set("Authorization", key)
	resp, err := l.client.Do(req)
	if err != nil {
		l.t.Errorf("%s: %v", p.name, err)
		return 0, nil
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests, status == http.StatusBadGateway:
	case status != http.StatusOK || err != nil || string(body) != req.URL.RawQuery:
		l.t.Errorf("%s: %s got %d %q, %v", p.name, path, status, body, err)
	}
	return resp.StatusCode, resp.Header
}

func (l *load) metered(g *process, to *ledger) {
	id, sent := l.nextID(), time.Now()
	status, _ := l.get(g, "/metered?"+id, "metered")
	r := record{span: span{sent, time.Now()}, refused: status == http.StatusTooManyRequests}
	if at, ok := l.api.arrivals.LoadAndDelete(id); ok {
		r.to, r.arrived = at.(time.Time), true
	}
	to.add(r)
}

func (l *load) flood(g *process) {
	if l.flooding.Load() {
		if status, _ := l.get(g, "/flood", "made-up-"+l.nextID()); status == http.StatusTooManyRequests {
			l.t.Errorf("%s locked out a new caller", g.name)
		}
	}
}

func (l *load) throughPace() {
	if status, _ := l.get(l.pace, "/paced?"+l.nextID(), "paced"); status == http.StatusOK {
		l.paced.Add(1)
	} else {
		l.lost.Add(1)
	}
}

// oddities leave the fast path, or stop short. ~ stands for the usual headers.
var oddities = []string{
	"GET /odd/hang HTTP/1.1~\r\n",
	"GET /odd/large HTTP/1.1~\r\n",
	"GET /odd/cut HTTP/1.1~\r\n",
	"GET /odd/hang HTTP/1.0~\r\n",
	"GET /odd/large HTTP/1.0~\r\n",
	"GET /odd/a HTTP/1.1~\r\nGET /odd/b HTTP/1.1~TE: trailers\r\n\r\nGET /odd/hang HTTP/1.1~\r\n",
	"GET /odd/a HTTP/1.1~Cookie: " + strings.Repeat("a", 16<<10) + "\r\n\r\n",
	"GET /odd/a HTTP/1.1~Cookie: " + strings.Repeat("a", 80<<10) + "\r\n\r\n",
	"GET /odd/a HTTP/1.1~Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
	"POST /odd/a HTTP/1.1~Content-Length: 100\r\n\r\nshort",
	"POST /odd/a HTTP/1.1~Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"POST /odd/a HTTP/1.1~Content-Length: 2\r\nExpect: 100-continue\r\n\r\n",
	"POST /odd/a HTTP/1.1~Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
	"POST /odd/a HTTP/1.1~Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\nzz\r\n",
	"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	"\x16\x03\x01 not HTTP\r\n\r\n",
	"GET /odd/a HT",
}

func (l *load) dial(p *process, text string) net.Conn {
	l.requests.Add(1)
	conn, err := net.Dial("tcp", p.Listen)
	if err != nil {
		l.t.Errorf("%s: %v", p.name, err)
		return nil
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, strings.ReplaceAll(text, "~", "\r\nHost: localhost\r\nAuthorization: odd\r\n"))
	return conn
}

// misbehave reads nothing, and vanishes.
func (l *load) misbehave(p *process, text string) {
	if conn := l.dial(p, text); conn != nil {
		time.Sleep(100 * time.Millisecond)
		_ = conn.Close()
	}
}

// dawdle sends a head or a body a byte at a time, until it is cut off.
func (l *load) dawdle(ctx context.Context, p *process) {
	for _, start := range []string{"POST /odd/a HTTP/1.1~Content-Length: 20\r\n\r\n", "GET /odd/a HTTP/1.1~Cookie: "} {
		conn := l.dial(p, start)
		if conn == nil {
			return
		}
		for err := error(nil); err == nil && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			_, err = conn.Write([]byte("a"))
		}
		_ = conn.Close()
	}
}
