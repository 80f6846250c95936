// Package server is what all of cupo's listeners share: HTTP/1.1 and HTTP/2,
// TLS, timeouts and a graceful stop.
//
// For a [FastHandler], a connection starts on the fast path, a loop that serves
// ordinary HTTP/1.1 requests. At the first request that is not, net/http gets
// the connection with its unread bytes, and so judges everything odd.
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
	"time"
)

// The timeouts of a zero [Config].
const (
	DefaultHeaderTimeout = 10 * time.Second
	DefaultStallTimeout  = time.Minute
	// DefaultIdleTimeout outlasts the 60 and 90 seconds of common load
	// balancers and clients, so that they close first and lose no request.
	DefaultIdleTimeout = 2 * time.Minute
	// DefaultDrainTimeout leaves time for the admin listener, pending alerts
	// and the last save within the 10 seconds after which Docker kills.
	DefaultDrainTimeout = 6 * time.Second
)

const maxHeaderBytes = 64 << 10

// Config says how to serve. The zero value is plain HTTP with the defaults.
type Config struct {
	TLS    *tls.Config
	Logger *slog.Logger
	// HeaderTimeout bounds the TLS handshake and the arrival of a request's headers.
	HeaderTimeout time.Duration
	// StallTimeout bounds each write to a client. It also bounds the arrival of
	// a whole request, unless the handler moves the read deadline.
	StallTimeout time.Duration
	// IdleTimeout bounds the wait for a connection's next request.
	IdleTimeout time.Duration
	// DrainTimeout is how long a stop waits for the requests in flight.
	DrainTimeout time.Duration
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
	c = c.WithDefaults()
	defer ln.Close()
	alive, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()

	handlers, failures := &gate{next: guardHanded(handler)}, NewErrorLog(c.Logger, "connection failed")
	srv := &http.Server{
		Handler:           handlers,
		Protocols:         protocols(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: c.HeaderTimeout,
		ReadTimeout:       c.StallTimeout,
		IdleTimeout:       c.IdleTimeout,
		BaseContext:       func(net.Listener) context.Context { return alive },
		ConnContext:       rememberHanded,
		ErrorLog:          failures.Std(),
	}
	fast, isFast := handler.(FastHandler)
	clients := listener{Listener: ln, alive: alive, stall: c.StallTimeout, fast: isFast}
	d := startDispatcher(clients, fast, c, failures)
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(d) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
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

func protocols() *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(true)
	p.SetHTTP2(true)
	p.SetUnencryptedHTTP2(true)
	return &p
}

// A gate knows when its handlers have all returned. Shutdown does not: it
// forgets hijacked connections.
type gate struct {
	next    http.Handler
	running sync.RWMutex
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.running.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer g.running.RUnlock()
	g.next.ServeHTTP(w, r)
}

// close waits for the running handlers and lets no more start.
func (g *gate) close() { g.running.Lock() }
