package pace

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

var errReplyLost = errors.New("the reply was lost")

// An attempt is what came of sending a request once.
type attempt struct {
	response *http.Response // nil if err is not
	err      error
	// unsent says that the failure came before the server could have seen anything.
	unsent bool
	// end frees what the attempt holds while its response's body is open. It may be nil.
	end func()
}

// send makes one attempt. With once, it keeps base from making a second of its own.
func send(base http.RoundTripper, r *http.Request, once bool) (a attempt) {
	// Tracing costs as much as pacing, and a safe request has no effect to account for.
	if safe(r) && !once {
		a.response, a.err = base.RoundTrip(r)
		a.unsent = a.err != nil && failedToConnect(a.err)
	} else {
		a = sendTraced(base, r, once)
	}
	switch {
	case a.err != nil:
		a.response = nil
	case a.response == nil:
		a.err = errors.New("the base transport returned neither a response nor an error")
	case a.response.Body == nil: // http.Client allows it
		a.response.Body = http.NoBody
	}
	return a
}

func sendTraced(base http.RoundTripper, r *http.Request, once bool) (a attempt) {
	var sought, connected, wrote atomic.Bool
	ctx, cancel := r.Context(), context.CancelCauseFunc(nil)
	if once {
		ctx, cancel = context.WithCancelCause(ctx)
		a.end = func() { cancel(nil) }
	}
	trace := &httptrace.ClientTrace{
		GetConn:      func(string) { sought.Store(true) },
		WroteHeaders: func() { wrote.Store(true) },
		GotConn: func(info httptrace.GotConnInfo) {
			// net/http resends by itself when a reused connection fails, and has no
			// setting against it. HTTP/2 looks at the context before it writes.
			// HTTP/1 does not, but then the connection is this request's alone.
			if connected.Store(true); once && wrote.Load() {
				if cancel(errReplyLost); !multiplexed(info.Conn) {
					_ = info.Conn.Close()
				}
			}
		},
	}
	if a.response, a.err = base.RoundTrip(r.WithContext(httptrace.WithClientTrace(ctx, trace))); a.err == nil {
		return a
	}
	// A base that is not net/http's may report nothing to a trace.
	a.unsent = !connected.Load() && (sought.Load() || failedToConnect(a.err))
	if errors.Is(context.Cause(ctx), errReplyLost) {
		a.err = errReplyLost
	}
	return a
}

func multiplexed(conn net.Conn) bool {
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
