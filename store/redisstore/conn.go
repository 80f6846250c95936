package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// maxExtensions bounds a call on a machine that is always late.
const maxExtensions = 4

// errIdle says that nothing was sent, so it is safe to try another connection.
var errIdle = errors.New("the connection was closed while it was idle")

// A patientConn tells a silent Redis from a process that was not listening.
// Go fails a read whose deadline has passed even if the reply is waiting, so a
// pause of this process would look like an outage, and over-admit.
type patientConn struct {
	net.Conn
	timeout  time.Duration
	deadline atomic.Pointer[time.Time]
	// idleSince is when the last reply came, or nil once more has been sent.
	idleSince atomic.Pointer[time.Time]
}

func dialPatiently(timeout time.Duration) func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	return func(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		plain, err := dial(ctx, address, *dialer)
		if err != nil {
			return nil, err
		}
		conn := &patientConn{Conn: plain, timeout: timeout}
		if config == nil {
			return conn, nil
		}
		host, _, _ := net.SplitHostPort(address) // it has just been dialled
		// The handshake falls under the first command's deadline.
		return tls.Client(conn, tlsFor(config, host)), nil
	}
}

// dial is as patient as a read, since a pause of this process also fails a connection that has been made.
func dial(ctx context.Context, address string, dialer net.Dialer) (net.Conn, error) {
	for tries, timeout := 0, dialer.Timeout; ; tries++ {
		deadline := time.Now().Add(dialer.Timeout)
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil || time.Now().Before(deadline) {
			return conn, err
		}
		// Unlike a read, it has to start over, so each try gets longer.
		if dialer.Timeout = extension(timeout, deadline, tries) << tries; dialer.Timeout == 0 {
			return nil, err
		}
	}
}

func (c *patientConn) SetDeadline(t time.Time) error {
	c.deadline.Store(&t)
	return c.Conn.SetDeadline(t)
}

func (c *patientConn) Read(b []byte) (int, error) {
	for tries := 0; ; tries++ {
		if n, err := c.Conn.Read(b); n > 0 || !c.extend(err, tries) {
			c.idleSince.Store(new(time.Now()))
			if errors.Is(err, io.EOF) { // unlike other errors, it does not say which of a cluster's nodes failed
				err = &net.OpError{Op: "read", Net: "tcp", Addr: c.RemoteAddr(), Err: err}
			}
			return n, err
		}
	}
}

func (c *patientConn) Write(b []byte) (int, error) {
	if since := c.idleSince.Swap(nil); since != nil && time.Since(*since) > idleAfter && hasHungUp(c.Conn) {
		return 0, errIdle
	}
	for tries, written := 0, 0; ; tries++ {
		n, err := c.Conn.Write(b[written:])
		if written += n; !c.extend(err, tries) {
			return written, err
		}
	}
}

// extend reports whether err is a missed deadline that has now been moved.
func (c *patientConn) extend(err error, tries int) bool {
	deadline := c.deadline.Load()
	if !errors.Is(err, os.ErrDeadlineExceeded) || deadline == nil {
		return false
	}
	more := extension(c.timeout, *deadline, tries)
	return more > 0 && c.SetDeadline(time.Now().Add(more)) == nil
}

// extension returns how much more time is granted after a missed deadline: all of
// it again if this process was late to notice, and otherwise one last look.
func extension(timeout time.Duration, deadline time.Time, tries int) time.Duration {
	switch look := timeout / 10; {
	case tries < maxExtensions && time.Since(deadline) > look:
		return timeout
	case tries == 0:
		return look
	default:
		return 0
	}
}
