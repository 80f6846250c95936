package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

// A StallConn is a connection whose writes fail once the peer has taken nothing
// for Timeout. Unlike a deadline for a whole message, that spares long streams.
type StallConn struct {
	net.Conn
	Timeout time.Duration
}

func (c *StallConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite keeps the half-close that tunnels and early answers rely on.
func (c *StallConn) CloseWrite() error { return closeWrite(c.Conn) }

// A DialFunc is what an http.Transport connects with.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// StallDialer makes a [StallConn] of each of dial's connections.
func StallDialer(dial DialFunc, timeout time.Duration) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &StallConn{conn, timeout}, nil
	}
}

func closeWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A listener accepts connections that last no longer than alive.
type listener struct {
	net.Listener
	alive context.Context
	stall time.Duration
}

func (l listener) accept() (*clientConn, error) {
	conn, err := l.Accept()
	if err != nil {
		return nil, err
	}
	c := &clientConn{Conn: &StallConn{conn, l.stall}, raw: conn, forget: context.AfterFunc(l.alive, func() { _ = conn.Close() })}
	c.probing = time.AfterFunc(probeAfter, func() { startProbes(conn) })
	c.peer, _ = caller.ParseAddr(conn.RemoteAddr().String())
	if socket := NewSocket(conn, l.stall); socket != nil {
		c.Conn, c.socket = socket, socket
	}
	return c, nil
}

// A clientConn is a client's connection, under any TLS.
type clientConn struct {
	net.Conn
	raw        net.Conn
	socket     *Socket // nil if it cannot be read without waiting
	peer       netip.Addr
	forget     func() bool
	probing    *time.Timer
	head       *unfinishedHead // nil unless one is arriving
	unfinished bool
}

// setUnfinished brackets an answer that only the connection's end delimits, as
// in HTTP/1.0. Meanwhile a close, even by a crash, is a reset, which tells the
// client that the answer is not whole.
func (c *clientConn) setUnfinished(unfinished bool) {
	tcp, ok := c.raw.(interface{ SetLinger(seconds int) error })
	if !ok || unfinished == c.unfinished {
		return
	}
	if c.unfinished = unfinished; unfinished {
		_ = tcp.SetLinger(0)
	} else {
		_ = tcp.SetLinger(-1)
	}
}

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *clientConn) Close() error {
	c.forget()
	c.probing.Stop()
	return c.Conn.Close()
}
