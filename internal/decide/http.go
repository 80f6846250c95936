package decide

import (
	"io"
	"net/http"
	"sync"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/engine"
)

var calls = sync.Pool{New: func() any { return new(Call) }}

// ServeHTTP carries the endpoints over net/http. It ignores the call's own
// query, to which Caddy's forward_auth adds the client's.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := calls.Get().(*Call)
	c.Peer, _ = caller.ParseAddr(r.RemoteAddr)
	c.Header = engine.CanonicalHeader(r.Header)

	var reply engine.Reply
	switch r.URL.Path {
	case "/auth":
		reply = s.Auth(r.Context(), c)
	case "/nginx":
		reply = s.Nginx(r.Context(), c)
	case "/nginx/refusal":
		reply = s.NginxRefusal(c)
	case "/v1/check":
		reply = s.Check(r.Context(), c, r.Method, r.Body)
	case "/healthz": // for a proxy that chooses among nodes
		reply.Status = http.StatusOK
	default:
		reply = problem(http.StatusNotFound, "The endpoints are /auth, /nginx and /v1/check.")
	}
	for _, f := range reply.Fields {
		w.Header()[f.Name] = []string{f.Value}
	}
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body) // nobody is left to tell
	c.Header = nil                       // it holds the key
	calls.Put(c)
}
