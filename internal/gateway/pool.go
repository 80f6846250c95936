package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/server"
)

// longAgo is a deadline that fails a read which would wait.
var longAgo = time.Unix(1, 0)

// An apiConn is one of the fast path's connections to the API.
type apiConn struct {
	net.Conn
	socket   *server.Socket // under any TLS
	lastUsed time.Time
}

// cut closes c without waiting to say goodbye.
func (c *apiConn) cut() { _ = c.socket.Close() }

// hasBuffered reports whether TLS holds something that the API has sent.
func (c *apiConn) hasBuffered() bool {
	if _, secure := c.Conn.(*tls.Conn); !secure {
		return false
	}
	_ = c.SetReadDeadline(longAgo)
	n, err := c.Read(make([]byte, 1))
	return n > 0 || !errors.Is(err, os.ErrDeadlineExceeded)
}

// A pool keeps the fast path's idle connections. No goroutine reads them, so
// each must be checked before it is used.
type pool struct {
	origin *url.URL
	stall  time.Duration

	mu      sync.Mutex
	idle    []*apiConn  // the latest last
	sweeper *time.Timer // nil unless a sweep is due
}

func (p *pool) dial(ctx context.Context) (*apiConn, error) {
	secure, port := p.origin.Scheme == "https", "80"
	if secure {
		port = "443"
	}
	dialer := net.Dialer{Timeout: connectTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(p.origin.Hostname(), cmp.Or(p.origin.Port(), port)))
	if err != nil {
		return nil, err
	}
	socket := server.NewSocket(conn, p.stall) // there is one, as there was for the client
	c := &apiConn{Conn: socket, socket: socket}
	if secure {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		client := tls.Client(c.Conn, &tls.Config{ServerName: p.origin.Hostname()})
		if err := client.HandshakeContext(ctx); err != nil {
			c.cut()
			return nil, err
		}
		c.Conn = client
	}
	return c, nil
}

// take returns an idle connection, or nil.
func (p *pool) take() (c *apiConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
	}
	return c
}

func (p *pool) put(c *apiConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == maxIdleConns {
		c.cut()
		return
	}
	c.lastUsed, p.idle = time.Now(), append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleTimeout, func() { p.sweep(idleTimeout) })
	}
}

// sweep closes the connections that have been idle for the given time.
func (p *pool) sweep(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := 0
	for ; old < len(p.idle) && time.Since(p.idle[old].lastUsed) >= age; old++ {
		p.idle[old].cut()
	}
	if p.idle = slices.Delete(p.idle, 0, old); len(p.idle) > 0 {
		p.sweeper.Reset(age - time.Since(p.idle[0].lastUsed))
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
}
