package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// A dispatcher accepts connections and serves each as an [http1Conn]. To
// net/http it is a listener, which yields those that turn out to be for it.
type dispatcher struct {
	net.Listener
	Config
	handler  FastHandler // nil if net/http serves HTTP/1 too
	failures *ErrorLog
	heads    unfinishedHeads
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
	growStack()
	conn := net.Conn(client)
	if d.TLS != nil {
		secure, err := d.shakeHands(client)
		if err != nil {
			d.failures.Report(fmt.Sprintf("TLS handshake with %v: %v", client.peer, err))
			_ = client.Close()
			return
		}
		conn = secure
	}
	if handed := (&http1Conn{Conn: conn, client: client, server: d}).serve(); handed != nil {
		d.hand(accepted{conn: handed})
	}
}

func (d *dispatcher) shakeHands(client *clientConn) (*tls.Conn, error) {
	meter := &handshakeMeter{clientConn: client, heads: &d.heads}
	defer meter.stop()
	conn := tls.Server(meter, d.TLS)
	_ = conn.SetReadDeadline(time.Now().Add(d.HeaderTimeout))
	err := conn.HandshakeContext(d.open)
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		_, _ = io.WriteString(notTLS.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks HTTPS.\n")
	}
	return conn, err
}
