package decide

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/core/meter"
)

const maxQuestionBytes = 64 << 10

// An answer is the body of a check's reply.
type answer struct {
	Allowed bool `json:"allowed"`
	// Limit is the binding one, if any shows.
	Limit      *standing `json:"limit,omitempty"`
	RetryAfter int64     `json:"retry_after,omitempty"`
	Never      bool      `json:"never,omitempty"`
	// Reservation is for a later question to settle.
	Reservation string `json:"reservation,omitempty"`

	// What to send the client of a request.
	Status  int               `json:"status,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    string            `json:"body,omitempty"`
}

type standing struct {
	Name      string `json:"name"`
	Quota     int64  `json:"quota"`
	Remaining int64  `json:"remaining"`
	ResetAt   int64  `json:"reset_at"`
}

// check answers a program's question in JSON. Any decision is a 200.
func (s *Service) check(ctx context.Context, c *call, method string, body io.Reader) engine.Reply {
	mediaType, _, _ := strings.Cut(only(c.header, "Content-Type"), ";")
	switch {
	case !s.network.Trusts(c.peer):
		return s.stranger(c.peer)
	case method != http.MethodPost:
		reply := problem(http.StatusMethodNotAllowed, "use POST")
		reply.Fields = append(reply.Fields, engine.Field{Name: "Allow", Value: http.MethodPost})
		return reply
	case len(c.header.Values("Origin")) > 0: // browsers send it with every POST, even to a rebound name
		return problem(http.StatusForbidden, "web pages may not ask")
	case !strings.EqualFold(strings.TrimSpace(mediaType), "application/json"):
		return problem(http.StatusUnsupportedMediaType, "send Content-Type: application/json")
	}
	c.body.Reset()
	if _, err := c.body.ReadFrom(io.LimitReader(body, maxQuestionBytes+1)); err != nil {
		return problem(http.StatusBadRequest, "the body is incomplete")
	}
	if c.body.Len() > maxQuestionBytes {
		return problem(http.StatusRequestEntityTooLarge, "a body is at most 64 KiB")
	}
	q := &c.question
	switch err := q.parse(c.body.Bytes(), s.engine.Policy()); {
	case err != nil:
		return problem(http.StatusBadRequest, err.Error())
	case q.Settle != "":
		return s.settle(ctx, q, &c.exchange)
	case q.Request != nil:
		return s.checkRequest(ctx, q, &c.exchange)
	default:
		return s.checkCaller(ctx, c)
	}
}

func (s *Service) checkCaller(ctx context.Context, c *call) engine.Reply {
	q, x := &c.question, &c.exchange
	c.request = engine.Request{Named: true, Key: q.Caller, Plan: q.Plan}
	reservation := s.admit(ctx, q, &c.request, x)
	switch err := x.Err(); {
	case errors.Is(err, engine.ErrNeedsHTTP):
		return problem(http.StatusBadRequest, "every limit of the policy belongs to a route, so give a request and not a caller")
	case err != nil:
		return problem(http.StatusServiceUnavailable, "the store is unavailable")
	default:
		return answerOf(x, reservation).reply()
	}
}

func (s *Service) checkRequest(ctx context.Context, q *question, x *engine.Exchange) engine.Reply {
	r, err := q.Request.request(s.network.HeaderName())
	if err != nil {
		return problem(http.StatusBadRequest, err.Error())
	}
	reservation := s.admit(ctx, q, r, x)
	a, reply := answerOf(x, reservation), x.Render(nil)
	if a.Limit == nil { // the reply's status says why, and its headers when to try again
		a.RetryAfter, a.Never = 0, false
	}
	a.Status, a.Body, a.Headers = reply.Status, reply.Body, map[string]string{}
	for _, f := range reply.Fields {
		a.Headers[f.Name] = f.Value
	}
	return a.reply()
}

func (a answer) reply() engine.Reply {
	body, _ := json.Marshal(a) // plain types cannot fail
	return typed(http.StatusOK, "application/json", string(body)+"\n")
}

func answerOf(x *engine.Exchange, reservation string) answer {
	a := answer{Allowed: !x.Refused(), RetryAfter: meter.CeilSeconds(x.RetryAfter().Microseconds()), Never: x.Never(), Reservation: reservation}
	if l, c := x.Binding(); l != nil {
		a.Limit = &standing{l.Name, c.Quota, c.Remaining(), meter.CeilSeconds(c.Reset)}
	}
	return a
}
