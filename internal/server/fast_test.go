//go:build unix

package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/cupo/cupo/internal/http1"
	"github.com/cupo/cupo/internal/server"
)

// A teller answers with the path that served the request.
type teller struct{}

func (teller) ServeHTTP(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "slow ", r.TLS != nil) }

func (teller) ServeFast(r *server.Request) {
	if r.Target == "/panic" {
		panic("at the disco")
	}
	r.Reply(http.StatusOK, new(http1.Header), fmt.Sprint("fast ", r.IsTLS()))
}

// startTeller returns a function that asks over one kept connection.
func startTeller(t *testing.T, c server.Config, transport *http.Transport) (ask func(path string, odd bool) string, stop func()) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(ctx, ln, teller{}, c) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return func(path string, odd bool) string {
		r, _ := http.NewRequestWithContext(ctx, "GET", c.URL(ln.Addr())+path, nil)
		if odd {
			r.Header.Set("Te", "trailers")
		}
		res, err := transport.RoundTrip(r)
		if err != nil {
			return "nothing"
		}
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body)
		return string(body)
	}, stop
}

func TestOddRequestSlowsItsConnectionOnlyForAWhile(t *testing.T) {
	borrowed := httptest.NewTLSServer(nil)
	borrowed.Close()
	for _, secure := range []*tls.Config{nil, {Certificates: borrowed.TLS.Certificates}} {
		ask, _ := startTeller(t, server.Config{TLS: secure}, borrowed.Client().Transport.(*http.Transport))
		fast, slow := fmt.Sprint("fast ", secure != nil), fmt.Sprint("slow ", secure != nil)
		if ordinary, odd := ask("/", false), ask("/", true); ordinary != fast || odd != slow {
			t.Fatalf("got %q and %q, want %q and %q", ordinary, odd, fast, slow)
		}
		slowed := 1
		for slowed < 2000 && ask("/", false) == slow {
			slowed++
		}
		if after := ask("/", false); slowed != 1000 || after != fast {
			t.Errorf("got %q after %d slow requests, want %q after 1000", after, slowed, fast)
		}
	}
}

func TestPanicCostsOnlyItsConnection(t *testing.T) {
	var log strings.Builder
	ask, stop := startTeller(t, server.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, new(http.Transport))
	if got := ask("/panic", false) + ", " + ask("/", false); got != "nothing, fast false" {
		t.Errorf("got %s", got)
	}
	if stop(); !strings.Contains(log.String(), "at the disco") {
		t.Errorf("the log is %q", &log)
	}
}
