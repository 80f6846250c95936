package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/http1"
	"github.com/cupo/cupo/internal/serve/server"
)

// A relay takes one request through the engine to the API, and its answer back.
type relay struct {
	*gateway
	client   *server.Request
	request  engine.Request
	exchange engine.Exchange
	answer   answer
	call     call
}

// An answer is the API's.
type answer struct {
	http1.Response
	// body flushes the client before it waits. So nothing is held back for the
	// API's next piece, and an answer that came in one read leaves in one write.
	body io.Reader
	// trailer is filled in when body ends.
	trailer *http1.Header
}

var relays = sync.Pool{New: func() any {
	x := new(relay)
	x.call.init()
	return x
}}

// ServeFast implements [server.FastHandler].
func (g *gateway) ServeFast(r *server.Request) {
	if !isForwardable(r) {
		server.Problem{Status: http.StatusBadRequest, Detail: "The request's target is not a path."}.Reply(r)
		return
	}
	x := relays.Get().(*relay)
	x.gateway, x.client = g, r
	defer x.release()

	from := g.senderOf(r)
	r.Header.DeleteFunc(from.forges)
	path, query, _ := strings.Cut(r.Target, "?")
	arrived := time.Now()
	x.request = engine.Request{Method: r.Method, Host: r.Host, Path: path, Query: query, Header: &r.Header, Peer: r.Peer(), Body: r, Length: r.Length}
	g.Engine.Admit(r.Context(), &x.request, &x.exchange)
	if x.exchange.Refused() {
		r.Discard()
		x.refuse()
		return
	}
	if time.Since(arrived) > watchAfter && r.HasLeft() { // while it waited, as at a brake
		x.exchange.NoAnswer(false)
		return
	}
	out := g.rewrite(r, &from)
	if x.exchange.Metered() {
		out.replaceBody(x.exchange.Forward(&r.Header))
	}
	x.forward(out)
}

// release runs before the end of the answer is sent, so that the client's next
// request finds its slot free.
func (x *relay) release() {
	x.exchange.Finish(x.client.Context())
	x.answer.Header.Reset()
	x.gateway, x.client, x.request, x.answer.body, x.answer.trailer = nil, nil, engine.Request{}, nil, nil
	relays.Put(x)
}

// forward sends an admitted request to the API, and answers the client. Every
// request's body is read from out.body, and every answer's from x.answer.body.
func (x *relay) forward(out outgoing) {
	if isGRPC(x.client) {
		x.forwardGRPC(out)
		return
	}
	x.call.pool, x.call.timeout = x.pool, x.UpstreamTimeout
	defer x.call.end()
	if err := x.call.ask(out, &x.answer); err != nil {
		x.exchange.NoAnswer(x.call.conn != nil)
		x.fail(err)
		return
	}
	x.answer.rewrite()
	if x.settle(x.answer.Status) {
		x.pass()
	}
}

// pass gives the client the API's answer.
func (x *relay) pass() {
	a, client := &x.answer, io.Writer(x.client)
	if x.exchange.Metered() {
		client = x.exchange.Watch(&a.Header, client)
	}
	x.client.WriteHead(a.Status, &a.Header)
	if a.Status == http.StatusSwitchingProtocols {
		x.call.startTunnel()
	}
	err := copyBody(client, a.body, a.Length)
	if err == nil {
		x.exchange.End(a.trailer)
		x.client.End(a.trailer)
		return
	}
	if x.client.Context().Err() == nil && !errors.Is(err, server.ErrUpload) {
		x.failures.Report("reading the answer's body: " + err.Error())
	}
	x.client.Abort()
}

// fail answers a request to which the API gave no answer. If that is the
// client's doing nothing is settled, so that leaving earns no refund.
func (x *relay) fail(err error) {
	if x.client.Context().Err() != nil {
		return
	}
	header := &x.answer.Header
	header.Reset()
	header.Add("Content-Type", server.ProblemType)
	if errors.Is(err, server.ErrUpload) {
		setFields(header, x.exchange.Render(header).Fields)
		problem := malformedBody
		if errors.Is(err, http1.ErrTooLarge) {
			problem = largeTrailers
		}
		x.client.Reply(problem.Status, header, problem.Body())
		return
	}
	x.failures.Report(err.Error())
	problem := noAnswer
	if isTimeout(err) {
		problem = lateAnswer
	}
	if x.settle(problem.Status) {
		x.client.Reply(problem.Status, header, problem.Body())
	}
}

var (
	malformedBody = server.Problem{Status: http.StatusBadRequest, Detail: "The request's body is malformed."}
	largeTrailers = server.Problem{Status: http.StatusRequestHeaderFieldsTooLarge, Detail: "The request's trailers are over 8 KiB."}
	noAnswer      = server.Problem{Status: http.StatusBadGateway, Detail: "The API gave no answer."}
	lateAnswer    = server.Problem{Status: http.StatusGatewayTimeout, Detail: "The API did not answer in time."}
)

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// settle adds the policy's headers to the answer's, or else refuses the client.
func (x *relay) settle(status int) (stands bool) {
	header := &x.answer.Header
	x.exchange.Settle(x.client.Context(), status, header)
	if x.exchange.Refused() {
		x.refuse()
		return false
	}
	setFields(header, x.exchange.Render(header).Fields)
	return true
}

func (x *relay) refuse() {
	if isGRPC(x.client) {
		x.replyGRPC(x.describeRefusal)
		return
	}
	reply, header := x.exchange.Render(nil), &x.answer.Header
	header.Reset()
	setFields(header, reply.Fields)
	x.client.Reply(reply.Status, header, reply.Body)
}

func setFields(header *http1.Header, fields []engine.Field) {
	for _, f := range fields {
		header.Set(f.Name, f.Value)
	}
}
