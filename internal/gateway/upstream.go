package gateway

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/server"
)

const (
	connectTimeout  = 10 * time.Second
	continueTimeout = time.Second // for APIs that ignore Expect: 100-continue
	idleTimeout     = 30 * time.Second
	maxIdleConns    = 1024
	// maxSends allows for one idle connection that the API has just closed.
	maxSends   = 2
	bufferSize = 32 << 10
)

// ParseUpstream reads the origin of an API. Its errors do not repeat text,
// which may hold a password.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("want a URL such as http://127.0.0.1:3000 or https://api.example.com")
	case u.User != nil:
		return nil, errors.New("want no user or password: the API gets each client's own credentials")
	case u.Path != "" && u.Path != "/", u.RawQuery != "", u.Fragment != "":
		// Under a prefix, /../prefix/login would reach /login without meeting its limit.
		return nil, errors.New("want no path or query: each request's own are forwarded as they came")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// A transport speaks HTTP/2 to the API for gRPC, and HTTP/1.1 otherwise.
type transport struct{ http1, grpc *http.Transport }

func newTransport(answerTimeout, stallTimeout time.Duration) transport {
	dialer := net.Dialer{Timeout: connectTimeout}
	base := func() *http.Transport {
		return &http.Transport{
			Protocols:           new(http.Protocols),
			DialContext:         server.StallDialer(dialer.DialContext, stallTimeout),
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     idleTimeout,
			MaxIdleConnsPerHost: maxIdleConns,
			DisableCompression:  true,
		}
	}
	t := transport{http1: base(), grpc: base()}
	t.http1.Protocols.SetHTTP1(true)
	t.http1.ResponseHeaderTimeout = answerTimeout
	t.http1.ExpectContinueTimeout = continueTimeout
	t.http1.Proxy = limitSends
	t.grpc.Protocols.SetHTTP2(true)
	t.grpc.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if isGRPC(r) {
		return t.grpc.RoundTrip(r)
	}
	hideIdempotencyKeys(r.Header)
	return t.http1.RoundTrip(r)
}

func (t transport) closeIdle() {
	t.http1.CloseIdleConnections()
	t.grpc.CloseIdleConnections()
}

// isGRPC is false for gRPC-Web, which works over HTTP/1.1.
func isGRPC(r *http.Request) bool {
	if r.ProtoMajor != 2 {
		return false
	}
	rest, ok := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// hideIdempotencyKeys respells the headers that net/http takes as leave to send
// any request twice. Only the client knows whether the API honours them.
func hideIdempotencyKeys(header http.Header) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := header[name]; ok {
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
}

// limitSends chooses no proxy; Proxy is the one hook that runs before each
// attempt and can veto it. Left alone, net/http repeats a GET that crashes its
// handler on every idle connection in the pool.
func limitSends(r *http.Request) (*url.URL, error) {
	x := exchangeOf(r)
	if x.sends++; x.sends > maxSends {
		return nil, errors.New("connection closed before an answer, twice")
	}
	return nil, nil
}

var buffers bufferPool

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
