package server

import (
	"context"
	"net"
	"syscall"
	"time"
)

// Listen opens a TCP address for [Serve] or [ServeFast]. Its connections cost less than
// net.Listen's, which counts behind a proxy that makes one for each request, as nginx does by default.
func Listen(address string) (net.Listener, error) {
	config := net.ListenConfig{
		KeepAlive: -1, // until probeAfter
		Control:   func(_, _ string, socket syscall.RawConn) error { return socket.Control(acceptOnData) },
	}
	return config.Listen(context.Background(), "tcp", address)
}

// probeAfter is how long a connection lasts before TCP starts to check that its peer
// is still there. Asking for that takes four system calls, which a short one is spared.
const probeAfter = 5 * time.Second

func startProbes(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true}) // it may have just closed
	}
}
