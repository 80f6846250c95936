package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// A FastHandler also serves ordinary HTTP/1.1 requests without net/http. A
// client must not be able to tell which of its methods answered.
type FastHandler interface {
	http.Handler
	// ServeFast answers r, and keeps nothing of it but strings.
	ServeFast(r *Request)
}

// A dispatcher starts each connection on the fast path. To net/http it is a
// listener, which yields the connections that the fast path gives up.
type dispatcher struct {
	net.Listener
	Config
	handler  FastHandler // nil if there is no fast path
	failures *ErrorLog
	// alive ends when connections are cut off, and open before that, when the drain begins.
	alive, open context.Context
	stop        context.CancelFunc
	handed      chan accepted
	running     sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func startDispatcher(clients listener, handler FastHandler, c Config, failures *ErrorLog) *dispatcher {
	d := &dispatcher{Listener: clients, Config: c, handler: handler, failures: failures, alive: clients.alive, handed: make(chan accepted)}
	if d.TLS = c.TLS.Clone(); d.TLS != nil {
		d.TLS.NextProtos = []string{"h2", "http/1.1"}
	}
	d.open, d.stop = context.WithCancel(d.alive)
	d.running.Go(func() {
		for d.open.Err() == nil {
			if conn, err := clients.accept(); err != nil {
				d.hand(accepted{err: err}) // net/http knows which to wait out
			} else {
				d.running.Go(func() { d.serve(conn) })
			}
		}
	})
	return d
}

func (d *dispatcher) hand(a accepted) {
	select {
	case d.handed <- a:
	case <-d.open.Done():
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

func (d *dispatcher) Accept() (net.Conn, error) {
	select {
	case a := <-d.handed:
		return a.conn, a.err
	case <-d.open.Done():
		return nil, net.ErrClosed
	}
}

// Close begins the drain.
func (d *dispatcher) Close() error {
	d.stop()
	return d.Listener.Close()
}

func (d *dispatcher) serve(client *clientConn) {
	conn, fast := net.Conn(client), client.socket != nil
	if d.TLS != nil {
		secure := tls.Server(conn, d.TLS)
		conn, fast = secure, fast && d.agreeOnHTTP1(secure)
	}
	if fast {
		conn = (&fastConn{Conn: conn, server: d, socket: client.socket}).serve()
	}
	if conn != nil {
		d.hand(accepted{conn: conn})
	}
}

// agreeOnHTTP1 shakes hands. If that fails, net/http meets the same error and reports it.
func (d *dispatcher) agreeOnHTTP1(conn *tls.Conn) bool {
	_ = conn.SetReadDeadline(time.Now().Add(d.HeaderTimeout))
	return conn.HandshakeContext(d.open) == nil && conn.ConnectionState().NegotiatedProtocol != "h2"
}

// A handedConn is a connection that net/http takes over at the start of a request.
type handedConn struct {
	net.Conn
	unread []byte
	// headBy is when the first head is due, until net/http starts to read it.
	headBy time.Time
	// resumed says that the fast path has served requests on it.
	resumed  bool
	requests int
}

func (c *handedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	if !c.headBy.IsZero() { // later reads may run beside SetReadDeadline
		c.headBy = time.Time{}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *handedConn) SetReadDeadline(deadline time.Time) error {
	if !c.headBy.IsZero() {
		deadline = c.headBy
	}
	return c.Conn.SetReadDeadline(deadline)
}

func (c *handedConn) CloseWrite() error { return closeWrite(c.Conn) }

// A handedTLSConn has the method from which net/http fills in Request.TLS.
type handedTLSConn struct{ *handedConn }

func (c handedTLSConn) ConnectionState() tls.ConnectionState {
	return c.Conn.(*tls.Conn).ConnectionState()
}

// maxHandedRequests keeps one odd request from slowing a load balancer's
// connection for ever. Taking the connection back instead would need a guess at
// what net/http has buffered.
const maxHandedRequests = 1000

type handedKey struct{}

func rememberHanded(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(handedTLSConn); ok {
		conn = secure.handedConn
	}
	return context.WithValue(ctx, handedKey{}, conn)
}

// guardHanded keeps a handed connection from turning to HTTP/2 midway, and asks
// the client for a new one once it has had its share.
func guardHanded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch c, handed := r.Context().Value(handedKey{}).(*handedConn); {
		case handed && r.ProtoMajor > 1 && c.resumed:
			// net/http took it for a new connection. Behind a load balancer, these
			// would be requests that the balancer never saw.
			_ = c.Close()
			panic(http.ErrAbortHandler)
		case handed && r.ProtoMajor == 1 && r.Header["Upgrade"] == nil:
			if c.requests++; c.requests >= maxHandedRequests {
				w.Header().Set("Connection", "close")
			}
		}
		next.ServeHTTP(w, r)
	})
}
