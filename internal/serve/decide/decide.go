// Package decide answers proxies and programs that ask whether a request may pass.
package decide

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/serve/server"
	"github.com/cupo/cupo/policy"
)

// A Service decides with one engine. It is safe for concurrent use.
type Service struct {
	engine   *engine.Engine
	network  caller.Network
	mistakes *server.ErrorLog
	needs    atomic.Pointer[needs]
	// programsOnly says that the policy may need what only /v1/check can tell.
	programsOnly bool
}

// New returns a service that answers the network's trusted proxies. The engine
// must have the same network, and [Accept].
func New(e *engine.Engine, network caller.Network, logger *slog.Logger) *Service {
	return &Service{engine: e, network: network, mistakes: server.NewErrorLog(logger, "could not decide")}
}

// A call is one question from a proxy. Reusing one saves allocations, and ends
// the life of its last reply.
type call struct {
	peer     netip.Addr // the proxy's
	header   rules.Header
	stopping bool // the server is

	body     bytes.Buffer
	question question
	request  engine.Request
	exchange engine.Exchange
}

// Accept refuses a policy that depends on the API's answer, or on when it ends,
// and one whose refusal a proxy could not carry.
func Accept(p *policy.Policy) error {
	if size := len(p.Reject.Body); size > maxNginxBody {
		return fmt.Errorf("reject.body has %d bytes, and cupo decide can hand a proxy only 16 KiB; shorten it, or use cupo serve", size)
	}
	var fields []string
	note := func(used bool, field string) {
		if used {
			fields = append(fields, field)
		}
	}
	note(len(p.Key.InvalidStatus) > 0, "key.invalid_status")
	for _, l := range p.Limits {
		prefix := "limits." + l.Name + "."
		note(len(l.CountStatus) > 0, prefix+"count_status")
		note(len(l.RefundStatus) > 0, prefix+"refund_status")
		note(l.CostFrom != "", prefix+"cost_from")
		note(slices.ContainsFunc(l.Per, func(per policy.Per) bool { return strings.HasPrefix(string(per), "body.") }), prefix+"per: body")
		note(l.Algorithm == policy.Concurrent, prefix+"algorithm: concurrent")
	}
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("cupo decide never sees the API's answer, so it cannot enforce %s; use cupo serve for this policy, or start from cupo init --decide. If programs report answers to /v1/check, add --settle", strings.Join(fields, ", "))
}

// stranger answers a peer whose word is not taken.
func (s *Service) stranger(peer netip.Addr) engine.Reply {
	s.mistakes.Report(peer.String() + " asked, but is not in --trusted-proxies")
	return problem(http.StatusForbidden, "The rate limiter answers only loopback and --trusted-proxies.")
}

func problem(status int, detail string) engine.Reply {
	return typed(status, server.ProblemType, server.Problem{Status: status, Detail: detail}.Body())
}

func typed(status int, contentType, body string) engine.Reply {
	return engine.Reply{Status: status, Fields: []engine.Field{{Name: "Content-Type", Value: contentType}}, Body: body}
}
