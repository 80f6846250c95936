// Package gateway is the reverse proxy of cupo serve. docs/gateway.md states
// its behaviour, and the tests check that over sockets only.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"time"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/internal/http1"
	"github.com/cupo/cupo/internal/server"
)

// DefaultUpstreamTimeout is generous because a client that gives up sooner
// cancels the request anyway.
const DefaultUpstreamTimeout = 5 * time.Minute

// flushInterval is the longest that part of a response of known length waits
// for more. Other responses never wait.
const flushInterval = 100 * time.Millisecond

// Config describes a gateway. Engine and Upstream are required.
type Config struct {
	Engine *engine.Engine
	// Network must be the engine's.
	Network caller.Network
	// Upstream is the API's origin, as from [ParseUpstream].
	Upstream *url.URL
	// UpstreamHost is the Host header that the API gets. Empty means the
	// client's for an http upstream, and the upstream's own for an https one.
	UpstreamHost string
	// UpstreamTimeout bounds the wait for the API to start its answer.
	// Zero means DefaultUpstreamTimeout.
	UpstreamTimeout time.Duration
	Server          server.Config
}

// Serve runs a gateway on ln until ctx ends, then drains it.
func Serve(ctx context.Context, ln net.Listener, c Config) error {
	c.Server = c.Server.WithDefaults()
	c.UpstreamTimeout = cmp.Or(c.UpstreamTimeout, DefaultUpstreamTimeout)
	upstream := newTransport(c.UpstreamTimeout, c.Server.StallTimeout)
	defer upstream.closeIdle()

	g := &gateway{Config: c, failures: server.NewErrorLog(c.Server.Logger, "upstream failed")}
	defer g.failures.CaptureStd()()
	g.pool = &pool{origin: c.Upstream, stall: c.Server.StallTimeout}
	defer g.pool.sweep(0)
	g.proxy = httputil.ReverseProxy{
		Rewrite:        g.rewrite,
		Transport:      upstream,
		ModifyResponse: g.receive,
		ErrorHandler:   g.fail,
		ErrorLog:       g.failures.Std(),
		FlushInterval:  flushInterval,
		BufferPool:     &buffers,
	}
	g.limited = c.Engine.Middleware(http.HandlerFunc(g.forward))
	var handler http.Handler = g
	if !http1.IsOrdinaryHost(c.Upstream.Host + c.UpstreamHost) {
		handler = http.HandlerFunc(g.ServeHTTP) // only net/http knows international names and zones
	}
	return server.Serve(ctx, ln, handler, c.Server)
}

// A gateway passes each request through ServeFast if it is ordinary, and else
// through ServeHTTP, limited and forward.
type gateway struct {
	Config
	limited  http.Handler
	proxy    httputil.ReverseProxy
	pool     *pool
	failures *server.ErrorLog
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isForwardable(r) {
		server.Problem{Status: http.StatusBadRequest, Detail: "The request's target is not a path."}.Write(w)
		return
	}
	x, r := startExchange(w, r)
	from := g.senderOf(r)
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return from.forges(name) })
	defer x.finish()
	g.limited.ServeHTTP(x, r)
}

// forward sends an admitted request to the API.
func (g *gateway) forward(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		r.Body = exchangeOf(r).startUpload(r, g.Server.StallTimeout)
	}
	g.proxy.ServeHTTP(w, r)
}

// receive sees the API's answer before the engine does.
func (g *gateway) receive(res *http.Response) error {
	exchangeOf(res.Request).answer = res
	if res.StatusCode == http.StatusSwitchingProtocols {
		// The proxy adds these headers too late for the engine to replace them.
		for name := range res.Header {
			if g.Engine.Owns(name) {
				delete(res.Header, name)
			}
		}
	}
	return nil
}

// fail answers a request to which the API gave no answer.
func (g *gateway) fail(w http.ResponseWriter, r *http.Request, err error) {
	clientsFault := errors.Is(err, server.ErrUpload)
	switch {
	case r.Context().Err() != nil, clientsFault && errors.Is(err, os.ErrDeadlineExceeded):
		exchangeOf(r).abandon()
	case clientsFault:
		server.Problem{Status: http.StatusBadRequest, Detail: "The request's body is malformed."}.Write(w)
	default:
		g.blameAPI(err).Write(w)
	}
}

// blameAPI logs a failure of the API, and returns what the client is told.
func (g *gateway) blameAPI(err error) server.Problem {
	g.failures.Report(err.Error())
	if isTimeout(err) {
		return server.Problem{Status: http.StatusGatewayTimeout, Detail: "The API did not answer in time."}
	}
	return server.Problem{Status: http.StatusBadGateway, Detail: "The API gave no answer."}
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}
