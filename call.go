package cupo

import (
	"bytes"
	"context"
	"net/http"
	"net/netip"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/core/rules"
)

// A Request describes a request to [Limiter.Admit]. Leave out whatever the policy does not look at.
type Request struct {
	Method, Host string
	// Path and Query are as they were sent, still escaped.
	Path, Query string
	// Header's names may be in any case.
	Header map[string][]string
	// Addr is the address of the connection.
	Addr netip.Addr
	// Key, unless it is empty, is used as it stands in place of the one in the request.
	Key string
	// Plan is the caller's, among the policy's plans.
	Plan string
	// Account, unless it is nil, is the caller's, and the policy's source is not asked.
	Account *Account
	// Cost, unless it is zero, takes the place of the route's.
	Cost int64
	// Body is for limits that count by one of its fields, or that estimate its tokens.
	Body []byte
}

// A Call is one request on its way through a limiter. It is for one goroutine at a time.
//
// The middleware makes one for each request, which a handler gets from [CallOf].
// Any other framework or protocol takes the same steps:
//
//	call, err := lim.Admit(ctx, request)
//	defer call.Finish(ctx)
//	if call.Decision().Allowed {
//		// do the work
//		call.Settle(ctx, status, header)
//	}
//	reply := call.Reply()
//
// A nil Call is allowed and does nothing, so a handler need not know whether it is behind a limiter.
type Call engine.Exchange

// Admit decides a request under the whole policy, routes included, and charges it if it passes.
//
// A refusal is not an error: an error means that the store failed or ctx ended, or
// that the cost is out of range. The call is then refused with a 503, unless all
// its limits are shadow ones.
func (l *Limiter) Admit(ctx context.Context, r Request) (*Call, error) {
	x := new(engine.Exchange)
	request := &engine.Request{
		Method: r.Method, Host: r.Host, Path: r.Path, Query: r.Query, Header: canonical(r.Header),
		Peer: r.Addr, Key: r.Key, Plan: r.Plan, Account: r.Account, Cost: r.Cost,
	}
	if r.Body != nil {
		request.Body, request.Length = bytes.NewReader(r.Body), int64(len(r.Body))
	}
	l.engine.Admit(ctx, request, x)
	return (*Call)(x), x.Err()
}

// canonical spells a header's names as net/http does. Other servers, and gRPC, give them in lower case.
func canonical(header map[string][]string) rules.CanonicalHeader {
	respelled := make(rules.CanonicalHeader, len(header))
	for name, values := range header {
		name = http.CanonicalHeaderKey(name)
		respelled[name] = append(respelled[name], values...)
	}
	return respelled
}

// CallOf returns the call behind the writer that a handler was given, or nil.
// It is valid until the handler returns. Any writer that wraps the middleware's
// must have the Unwrap method that [http.ResponseController] also needs.
func CallOf(w http.ResponseWriter) *Call { return (*Call)(engine.ExchangeOf(w)) }

func (c *Call) exchange() *engine.Exchange { return (*engine.Exchange)(c) }

// Decision says where the request stands so far. Its Release does nothing:
// Finish frees the slots.
func (c *Call) Decision() (d Decision) {
	if c == nil {
		return Decision{Allowed: true}
	}
	d.describe(c.exchange())
	return d
}

// SetCost says what the request really cost under the named limit. That is charged
// in place of what was admitted, even past the quota. Set before the response begins,
// it shows in the headers. It fails for a limit that the policy lacks or that
// counts every request as 1, and for a cost that is out of range.
func (c *Call) SetCost(limit string, cost int64) error {
	if c == nil {
		return nil
	}
	return c.exchange().Report(limit, cost)
}

// Refund is SetCost of zero under all of the request's limits.
func (c *Call) Refund() {
	if c != nil {
		c.exchange().Refund()
	}
}

// Settle tells an allowed call how it was answered, as an HTTP status and a header
// that may be nil. That makes the policy's refunds, brakes and costs work. Under
// "blocks: counted" it can refuse the call after all.
func (c *Call) Settle(ctx context.Context, status int, header map[string][]string) {
	if c != nil && !c.exchange().Refused() {
		c.exchange().Settle(ctx, status, canonical(header))
	}
}

// Finish ends a call, however it went: it charges the costs that were set since
// Settle, and frees the call's slots. A second Finish repeats neither.
func (c *Call) Finish(ctx context.Context) {
	if c != nil {
		c.exchange().Finish(ctx)
	}
}

// A Reply is what the policy adds to a response or, on a refusal, all of it.
type Reply struct {
	// Status is zero unless the request is refused, or is for the policy's usage_path, which this answers.
	Status int
	Header map[string][]string
	Body   string
}

// Reply returns what to send the caller.
func (c *Call) Reply() Reply {
	if c == nil {
		return Reply{}
	}
	rendered := c.exchange().Render(nil)
	reply := Reply{rendered.Status, http.Header{}, rendered.Body}
	engine.SetFields(reply.Header, rendered.Fields, nil)
	return reply
}
