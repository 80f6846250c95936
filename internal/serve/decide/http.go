package decide

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/server"
)

var calls = sync.Pool{New: func() any { return new(call) }}

func (c *call) release() {
	// These hold the key.
	c.header, c.question, c.request = nil, question{}, engine.Request{}
	clear(c.body.Bytes())
	c.body.Reset()
	calls.Put(c)
}

// route ignores the query of any call but Envoy's: Caddy's forward_auth adds the client's to it.
func (s *Service) route(ctx context.Context, c *call, method, host, target string, body io.Reader) engine.Reply {
	path, _, _ := strings.Cut(target, "?")
	path, _ = url.PathUnescape(path) // an ordinary path is valid
	if s.programsOnly && path != "/v1/check" && path != "/healthz" {
		return problem(http.StatusNotFound, "With --settle the only endpoint is /v1/check, since a proxy cannot settle.")
	}
	if strings.HasPrefix(target, envoyPrefix+"/") {
		return s.envoy(ctx, c, original{method, host, target[len(envoyPrefix):]})
	}
	switch path {
	case "/auth":
		return s.auth(ctx, c)
	case "/nginx":
		return s.nginx(ctx, c)
	case "/nginx/refusal":
		return s.nginxRefusal(c)
	case "/v1/check":
		return s.check(ctx, c, method, body)
	case "/healthz": // for a proxy that chooses among nodes
		if c.stopping {
			return problem(http.StatusServiceUnavailable, "The server is stopping.")
		}
		return engine.Reply{Status: http.StatusOK}
	default:
		if s.engine.Rules().IsUsagePath(path) && (method == http.MethodGet || method == http.MethodHead) { // the proxy has routed it here
			reply, _ := s.decide(ctx, c, original{method, host, target}, true)
			return reply
		}
		return problem(http.StatusNotFound, "The endpoints are /auth, /nginx, /envoy/ and /v1/check.")
	}
}

// ServeFast implements [server.FastHandler].
func (s *Service) ServeFast(r *server.Request) {
	c := calls.Get().(*call)
	defer c.release()
	c.peer, c.header, c.stopping = r.Peer(), &r.Header, r.IsStopping()
	reply := s.route(r.Context(), c, r.Method, r.Host, r.Target, r)
	r.Discard()

	header := &r.Header // the request is done with it
	header.Reset()
	for _, f := range reply.Fields {
		header.Set(f.Name, f.Value)
	}
	r.Reply(reply.Status, header, reply.Body)
}
