package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/internal/http1"
	"github.com/cupo/cupo/internal/server"
)

// A relay is the state of one request on the fast path. It does what the
// engine's middleware and httputil do between them on the other.
type relay struct {
	*gateway
	call
	request  engine.Request
	exchange engine.Exchange
	answer   answer
	// finished says that the API's answer has been read to its end.
	finished bool
}

var relays = sync.Pool{New: func() any {
	x := new(relay)
	x.init()
	return x
}}

// ServeFast implements [server.FastHandler].
func (g *gateway) ServeFast(r *server.Request) {
	x := relays.Get().(*relay)
	x.gateway, x.client, x.timeout, x.finished = g, r, g.UpstreamTimeout, false
	defer x.release()

	from := g.newSender(r.Peer(), r.Host, r.IsTLS())
	r.Header.DeleteFunc(from.forges)
	path, query, _ := strings.Cut(r.Target, "?")
	x.request = engine.Request{Method: r.Method, Host: r.Host, Path: path, Query: query, Peer: r.Peer(), Header: &r.Header}
	g.Engine.Admit(r.Context(), &x.request, &x.exchange)
	if x.exchange.Refused() {
		r.Discard()
		x.refuse()
	} else if err := x.ask(&from); err != nil {
		x.fail(err)
	} else {
		x.pass()
	}
}

// release runs before the end of the answer is sent, so that the client's next
// request finds its slot and the API's connection free.
func (x *relay) release() {
	if conn := x.end(x.finished && !x.answer.Close); conn != nil {
		x.pool.put(conn)
	}
	x.exchange.Finish(x.client.Context())
	x.answer.Header.Reset()
	x.gateway, x.client, x.request, x.answer.odd = nil, nil, engine.Request{}, nil
	relays.Put(x)
}

// ask sends the request to the API, and reads the head of its answer.
func (x *relay) ask(from *sender) error {
	x.text, x.whole = x.client.TakeBody(x.appendHead(x.text[:0], from))
	for conn := x.pool.take(); conn != nil; conn = x.pool.take() {
		err := x.askOn(conn)
		stale := errors.Is(err, errStale)
		if err == nil || !stale && !x.mayRepeat(err) {
			return err
		}
		if x.end(false); !stale {
			break // the one repeat gets a new connection
		}
	}
	x.client.Watch() // connecting can take long
	conn, err := x.pool.dial(x.client.Context())
	if err != nil {
		return err
	}
	return x.askOn(conn)
}

func (x *relay) askOn(conn *apiConn) error {
	if err := x.start(conn); err != nil {
		return err
	}
	for {
		x.answer.odd, x.allowed = nil, maxAnswerHead
		if err := x.answer.read(x.in, x.client); err != nil {
			return err
		}
		if x.answer.Status >= http.StatusOK {
			x.beginBody()
			return nil
		}
		x.client.WriteHead(x.answer.Status, &x.answer.Header)
	}
}

// appendHead makes the API's request out of the client's.
func (x *relay) appendHead(head []byte, from *sender) []byte {
	r := x.client
	r.Header.DeleteFunc(func(name string) bool {
		return name == "Content-Length" || from.withholds(name) || isHopByHop(name) && !from.insistsOn(name)
	})
	from.describe(&r.Header)
	head = append(append(append(head, r.Method...), ' '), r.Target...)
	head = append(head, " HTTP/1.1\r\n"...)
	head = http1.AppendField(head, "Host", cmp.Or(x.host(r.Host), x.Upstream.Host))
	if r.Length > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		head = http1.AppendField(head, "Content-Length", strconv.FormatInt(r.Length, 10))
	}
	return append(r.Header.Append(head), "\r\n"...)
}

// pass gives the client the API's answer, unless settling turns it into a refusal.
func (x *relay) pass() {
	if !x.settle(x.answer.Status) {
		x.finished = x.answer.skip(x.client, x.in)
		return
	}
	err := x.answer.send(x.client, x.in)
	if x.finished = err == nil; err != nil && x.client.Context().Err() == nil {
		x.failures.Report("reading the answer's body: " + err.Error())
		x.client.Abort()
	}
}

// fail answers a request to which the API gave no answer. A client that left or
// stalled gets none, and nothing is settled, so that leaving earns no refund.
func (x *relay) fail(err error) {
	if x.client.Context().Err() != nil {
		return
	}
	problem := x.blameAPI(err)
	x.answer.Header.Reset()
	x.answer.Header.Add("Content-Type", server.ProblemType)
	if x.settle(problem.Status) {
		x.client.Reply(problem.Status, &x.answer.Header, problem.Body())
	}
}

// settle adds the policy's headers to the answer's, or else refuses the client.
func (x *relay) settle(status int) (stands bool) {
	header := &x.answer.Header
	if x.exchange.Settle(x.client.Context(), status, header); x.exchange.Refused() {
		x.refuse()
		return false
	}
	setFields(header, x.exchange.Render(header).Fields)
	return true
}

func (x *relay) refuse() {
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
