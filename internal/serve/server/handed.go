package server

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
)

// A handedConn is a connection that net/http serves. net/http bounds each head
// but not all of them together, so what it reads passes a meter first.
type handedConn struct {
	net.Conn
	client *clientConn
	in     io.Reader
	http1  *http1Meter // nil on HTTP/2
	// last says that no further HTTP/1 request may be read.
	last bool
}

// handHTTP1 returns conn for net/http, which starts by reading unread.
func (d *dispatcher) handHTTP1(conn net.Conn, client *clientConn, unread []byte) net.Conn {
	meter := &http1Meter{in: io.MultiReader(bytes.NewReader(unread), conn), heads: &d.heads, client: client}
	return &handedConn{Conn: conn, client: client, in: meter, http1: meter}
}

// handHTTP2 is the same for HTTP/2. The buffer saves net/http a system call for
// each frame, and shows the meter most heads whole.
func (d *dispatcher) handHTTP2(conn net.Conn, client *clientConn, unread []byte) net.Conn {
	meter := &http2Meter{in: io.MultiReader(bytes.NewReader(unread), conn), server: d, client: client, skip: len(http2Preface + "SM\r\n\r\n")}
	return &handedConn{Conn: newBatchConn(conn, client.Close), client: client, in: bufio.NewReader(meter)}
}

func (c *handedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *handedConn) CloseWrite() error { return closeWrite(c.Conn) }

type handedKey struct{}

func rememberHanded(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, handedKey{}, conn)
}

func handedConnOf(r *http.Request) *handedConn { return r.Context().Value(handedKey{}).(*handedConn) }

// followState is net/http's ConnState hook. On HTTP/1, an idle connection
// becomes active only once a whole head has been read.
func followState(conn net.Conn, state http.ConnState) {
	c := conn.(*handedConn)
	if c.http1 == nil {
		return
	}
	if inHead := state == http.StateIdle; inHead != c.http1.inHead {
		c.http1.reset(inHead)
	}
	if state == http.StateIdle && c.last {
		_ = c.Close()
	}
}

// guardHanded holds the requests that net/http reads to the rules of those that this package does.
func guardHanded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor > 1 {
			next.ServeHTTP(w, r)
			return
		}
		c := handedConnOf(r)
		// net/http hides a Content-Length beside chunks, and a Transfer-Encoding in
		// HTTP/1.0. Any request that may have had either is the connection's last.
		if c.last = r.ProtoMinor == 0 || r.TransferEncoding != nil; c.last {
			w.Header().Set("Connection", "close")
		}
		c.client.setUnfinished(r.ProtoMinor == 0)
		next.ServeHTTP(w, r) // which panics if it cuts its answer
		c.client.setUnfinished(false)
	})
}
