// Package server is what all of cupo's listeners share: HTTP/1.1 and HTTP/2,
// TLS, timeouts and a graceful stop.
//
// This package reads every connection's first head. For a [FastHandler] it goes
// on to serve HTTP/1 itself, which costs far less. net/http serves HTTP/2, and
// all of an http.Handler's requests, under the same limits.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The timeouts of a zero [Config].
const (
	DefaultHeaderTimeout = 10 * time.Second
	DefaultStallTimeout  = time.Minute
	// DefaultIdleTimeout outlasts that of common load balancers, of which Google's
	// 600 seconds is the longest, so that they close first and lose no request.
	DefaultIdleTimeout = 620 * time.Second
	// DefaultDrainTimeout leaves time for the admin listener, pending alerts
	// and the last save within the 10 seconds after which Docker kills.
	DefaultDrainTimeout = 6 * time.Second
)

// maxFrame is the least that HTTP/2 allows. net/http sets a frame's whole size
// aside as soon as it begins, and by default allows 1 MiB.
const maxFrame = 16 << 10

// A FastHandler answers requests without the cost of net/http's types.
type FastHandler interface {
	// ServeFast answers r, and keeps nothing of it but strings.
	ServeFast(r *Request)
}

// Config says how to serve. The zero value is plain HTTP with the defaults.
type Config struct {
	TLS    *tls.Config
	Logger *slog.Logger
	// HeaderTimeout bounds the TLS handshake and the arrival of a request's headers.
	HeaderTimeout time.Duration
	// StallTimeout bounds each write to a client. It also bounds the arrival of
	// a request's body or, if the handler treats that as an upload, of each piece.
	StallTimeout time.Duration
	// IdleTimeout bounds the wait for a connection's next request.
	IdleTimeout time.Duration
	// StopDelay is how long a stop goes on serving before it drains, for load balancers
	// to hear of it. Meanwhile each HTTP/1 answer closes its connection.
	StopDelay time.Duration
	// DrainTimeout is how long a stop waits for the requests in flight.
	DrainTimeout time.Duration

	stopping *atomic.Bool
}

// WithDefaults returns c with its zero fields filled in.
func (c Config) WithDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.HeaderTimeout = cmp.Or(c.HeaderTimeout, DefaultHeaderTimeout)
	c.StallTimeout = cmp.Or(c.StallTimeout, DefaultStallTimeout)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, DefaultIdleTimeout)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, DefaultDrainTimeout)
	return c
}

// URL returns where this machine reaches a server with this configuration at addr.
func (c Config) URL(addr net.Addr) string {
	host := addr.String()
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		host = net.JoinHostPort("localhost", strconv.Itoa(tcp.Port))
	}
	if c.TLS != nil {
		return "https://" + host
	}
	return "http://" + host
}

// Serve answers on ln until ctx ends or ln fails, then drains. When it returns,
// ln and every connection, hijacked or not, are closed and no handler is running.
func Serve(ctx context.Context, ln net.Listener, handler http.Handler, c Config) error {
	return serve(ctx, ln, handler, nil, c)
}

// ServeFast is Serve for a [FastHandler].
func ServeFast(ctx context.Context, ln net.Listener, handler FastHandler, c Config) error {
	return serve(ctx, ln, nil, handler, c)
}

// serve takes one of the two handlers.
func serve(ctx context.Context, ln net.Listener, handler http.Handler, fast FastHandler, c Config) error {
	c = c.WithDefaults()
	c.stopping = new(atomic.Bool)
	defer ln.Close()
	alive, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()

	failures := NewErrorLog(c.Logger, "connection failed")
	d := startDispatcher(listener{Listener: ln, alive: alive, stall: c.StallTimeout}, fast, c, failures)
	srv := &http.Server{
		Protocols:           new(http.Protocols),
		HTTP2:               &http.HTTP2Config{MaxReadFrameSize: maxFrame},
		MaxHeaderBytes:      headLimits.Bytes,
		MaxHeaderValueCount: headLimits.Headers,
		ReadHeaderTimeout:   c.HeaderTimeout,
		IdleTimeout:         c.IdleTimeout,
		BaseContext:         func(net.Listener) context.Context { return alive },
		ConnContext:         rememberHanded,
		ConnState:           followState,
		ErrorLog:            failures.Std(),
	}
	srv.Protocols.SetUnencryptedHTTP2(true) // the dispatcher sees to TLS
	if fast != nil {
		handler = http.HandlerFunc(d.serveStream)
	} else {
		srv.Protocols.SetHTTP1(true)
		srv.ReadTimeout = c.StallTimeout
	}
	handlers := &gate{next: guardHanded(handler)}
	srv.Handler = handlers
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(d) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	if c.stopping.Store(true); err == nil {
		time.Sleep(c.StopDelay)
	}
	deadline := time.AfterFunc(c.DrainTimeout, func() {
		c.Logger.Warn("closing the connections that are still in use", "waited", c.DrainTimeout.String())
		cutOff()
	})
	defer deadline.Stop()
	_ = srv.Shutdown(alive) // fails only by being cut off
	d.running.Wait()
	handlers.close()
	return err
}

// A gate knows when its handlers have all returned. Shutdown does not: it
// forgets hijacked connections.
type gate struct {
	next    http.Handler
	running sync.RWMutex
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	growStack()
	if !g.running.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer g.running.RUnlock()
	g.next.ServeHTTP(w, r)
}

// close waits for the running handlers and lets no more start.
func (g *gate) close() { g.running.Lock() }
