package pace

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

var (
	errReplyLost  = errors.New("the reply was lost")
	errNoResponse = errors.New("the base transport returned neither a response nor an error")
)

// An attempt is what came of sending a request once.
type attempt struct {
	response *http.Response // nil if err is not
	err      error
	// unsent says that the failure came before the server could have seen anything,
	// and unreachable that it was also one of connecting, which may pass.
	unsent, unreachable bool
	// end frees what the attempt holds while its response's body is open. It may be nil.
	end func()
}

// send makes one attempt. With once, it keeps base from making a second of its own.
func send(base http.RoundTripper, r *http.Request, once bool) (a attempt) {
	ctx, p := r.Context(), new(progress)
	if once {
		ctx, p.cancel = context.WithCancelCause(ctx)
		a.end = func() { p.cancel(nil) }
	}
	resp, err := base.RoundTrip(r.WithContext(httptrace.WithClientTrace(ctx, p.trace())))
	if err == nil && resp != nil {
		if resp.Body == nil { // http.Client allows it
			resp.Body = http.NoBody
		}
		a.response, resp.Request = resp, r
		return a
	}
	a.err = cmp.Or(err, errNoResponse)
	if p.wroteHTTP1.Load() && (errors.Is(context.Cause(ctx), errReplyLost) || failedToConnect(a.err)) {
		a.err = errReplyLost // and not what came of net/http's resend
	}
	if !p.connected.Load() {
		// Only net/http's own transport is sure to have reported a connection.
		_, reports := base.(*http.Transport)
		dialled := p.sought.Load() || failedToConnect(a.err)
		a.unsent, a.unreachable = dialled || reports, dialled && !misconfigured(a.err)
	}
	return a
}

// progress is how far net/http has got with an attempt.
type progress struct {
	sought, connected, onHTTP2, wroteHTTP1 atomic.Bool
	cancel                                 context.CancelCauseFunc // nil if net/http may resend
	hooks                                  httptrace.ClientTrace
}

func (p *progress) trace() *httptrace.ClientTrace {
	p.hooks.GetConn, p.hooks.GotConn = func(string) { p.sought.Store(true) }, p.gotConn
	if p.cancel != nil {
		p.hooks.WroteHeaders = func() { p.wroteHTTP1.Store(!p.onHTTP2.Load()) }
	}
	return &p.hooks
}

// gotConn stops the resend that net/http makes when a reused HTTP/1 connection fails,
// for which it has no setting. After HTTP/2, it resends only what the server has said
// that it did not process, which is safe.
//
// On the new connection, HTTP/2 looks at the context before it writes.
// HTTP/1 does not, but then the connection is this request's alone.
func (p *progress) gotConn(info httptrace.GotConnInfo) {
	if p.connected.Store(true); p.cancel == nil {
		return
	}
	p.onHTTP2.Store(isHTTP2(info.Conn))
	if p.wroteHTTP1.Load() {
		if p.cancel(errReplyLost); !p.onHTTP2.Load() {
			_ = info.Conn.Close()
		}
	}
}

func isHTTP2(conn net.Conn) bool {
	secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState })
	return ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}

func failedToConnect(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	return misconfigured(err)
}

// misconfigured reports whether a failure to connect would only happen again.
func misconfigured(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	lookup, ok := errors.AsType[*net.DNSError](err)
	return untrusted || notTLS || ok && lookup.IsNotFound
}

// atEnd adds f to what finish does.
func (a *attempt) atEnd(f func()) {
	if earlier := a.end; earlier != nil {
		a.end = func() { earlier(); f() }
	} else {
		a.end = f
	}
}

func (a *attempt) finish() {
	if a.end != nil {
		a.end()
	}
}

// handOver returns the response, whose body now finishes the attempt.
func (a *attempt) handOver() *http.Response {
	if a.response.Body == http.NoBody {
		a.finish()
	} else if a.end != nil {
		a.response.Body = watch(a.response.Body, a.end)
	}
	return a.response
}
