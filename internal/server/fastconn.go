package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/http1"
)

const (
	// headGrace is how long a head that comes in pieces may take and stay on the fast path.
	headGrace = 100 * time.Millisecond
	// linger is how long the rest of an unwanted body is still taken. Closing on
	// unread data resets the connection, which can destroy the answer.
	linger = 500 * time.Millisecond
)

// A fastConn is a connection on the fast path. While idle it holds no buffer.
type fastConn struct {
	net.Conn
	server *dispatcher
	socket *Socket
	peer   netip.Addr
	// ctx ends when the connection is of no more use.
	ctx    context.Context
	cancel context.CancelFunc
	// idle is cleared by whichever comes first: a request, or the drain.
	idle            atomic.Bool
	used, afterPOST bool
	first           [1]byte
	request         *Request // nil while idle
}

// serve answers requests until the connection ends, or one is not ordinary.
// Then it returns the connection for net/http.
func (c *fastConn) serve() (handed net.Conn) {
	c.peer, _ = caller.ParseAddr(c.RemoteAddr().String())
	c.ctx, c.cancel = context.WithCancel(c.server.alive)
	defer c.cancel()
	defer context.AfterFunc(c.server.open, c.closeIfIdle)()
	defer func() {
		if failure := recover(); failure != nil {
			c.server.failures.Report(fmt.Sprintf("panic serving %v: %v\n%s", c.peer, failure, debug.Stack()))
		} else if c.request != nil {
			c.request.release()
		}
		if handed == nil {
			_ = c.Close()
		}
	}()

	firstHeadBy, receive := time.Now().Add(c.server.HeaderTimeout), c.receive
	for deadline := firstHeadBy; c.await(deadline, receive); deadline = time.Now().Add(c.server.IdleTimeout) {
		if !c.readHead() {
			return c.handOver(firstHeadBy)
		}
		if !c.answer() {
			break
		}
	}
	return nil
}

func (c *fastConn) closeIfIdle() {
	if c.idle.Swap(false) {
		_ = c.Close()
	}
}

// await reports whether a request has begun by the deadline, and may be served.
func (c *fastConn) await(deadline time.Time, receive func(fd uintptr) bool) bool {
	for c.server.open.Err() == nil {
		if r := c.request; r != nil {
			if c.afterPOST { // old clients end a body with a line break
				r.unread = bytes.TrimLeft(r.unread, "\r\n")
			}
			if len(r.unread) > 0 {
				return true
			}
			c.request = nil
			r.release()
		}
		c.idle.Store(true)
		if c.server.open.Err() != nil || c.SetReadDeadline(deadline) != nil {
			return false
		}
		if c.server.TLS != nil {
			c.receiveTLS()
		} else if c.socket.raw.Read(receive) != nil {
			return false
		}
		if !c.idle.Swap(false) || c.request == nil {
			return false
		}
	}
	return false
}

// receive keeps a buffer only if the socket has something to put in it.
func (c *fastConn) receive(fd uintptr) (ready bool) {
	r, in := newRequest(c), &c.socket.in
	in.data = r.buffer[:]
	ready = c.socket.read(fd)
	if in.data = nil; in.n == 0 {
		r.release()
	} else {
		c.request, r.unread = r, r.buffer[:in.n]
	}
	return ready
}

// receiveTLS waits for one byte. TLS holds the rest of its record.
func (c *fastConn) receiveTLS() {
	if n, _ := c.Read(c.first[:]); n > 0 {
		c.request = newRequest(c)
		c.request.unread = append(c.request.buffer[:0], c.first[0])
	}
}

// readHead consumes the next head, but only if it is ordinary. net/http judges
// one that is slow, large, cut short or malformed.
func (c *fastConn) readHead() bool {
	r := c.request
	head := http1.Head(r.unread)
	if head == nil {
		_ = c.SetReadDeadline(time.Now().Add(min(headGrace, c.server.HeaderTimeout)))
	}
	for ; head == nil; head = http1.Head(r.unread) {
		if r.fill() != nil {
			return false
		}
	}
	if !r.Parse(head) {
		return false
	}
	r.unread = r.unread[len(head):]
	return true
}

// answer serves one request, and reports whether another may follow.
func (c *fastConn) answer() bool {
	r := c.request
	c.used, c.afterPOST = true, r.Method == http.MethodPost
	r.bodyLeft.Store(r.Length)
	r.hasDeadline = false
	c.server.handler.ServeFast(r)
	r.Unwatch()
	if c.ctx.Err() != nil || r.Flush() != nil {
		return false
	}
	if r.Close && r.bodyLeft.Load() > 0 {
		_ = closeWrite(c.Conn)
		_ = c.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	return !r.Close
}

// handOver returns the connection as it was before the current request.
func (c *fastConn) handOver(firstHeadBy time.Time) net.Conn {
	handed := &handedConn{Conn: c.Conn, unread: bytes.Clone(c.request.unread), resumed: c.used}
	if !c.used {
		handed.headBy = firstHeadBy
	}
	if c.server.TLS != nil {
		return handedTLSConn{handed}
	}
	return handed
}
