package server

import (
	"net"
	"syscall"
)

// socketOf returns conn's socket, or nil if the fast path cannot use it.
func socketOf(conn net.Conn) syscall.RawConn {
	if client, ok := conn.(*clientConn); ok {
		conn = client.Conn
	}
	if conn, ok := conn.(syscall.Conn); ok && hasFastPath {
		if socket, err := conn.SyscallConn(); err == nil {
			return socket
		}
	}
	return nil
}

// NewProbe returns a function that reports whether conn is still open with
// nothing to read. It never waits, and may take a byte if there is one.
func NewProbe(conn net.Conn) (isQuiet func() bool) {
	var (
		socket = socketOf(conn)
		one    [1]byte
		ready  bool
		look   = func(fd uintptr) { _, ready = readNow(fd, one[:]) }
	)
	return func() bool { return socket != nil && socket.Control(look) == nil && !ready }
}
