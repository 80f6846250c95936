package server

import (
	"context"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestAConnectionThatLastsIsProbed(t *testing.T) {
	ln, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	far, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	_, _ = far.Write([]byte("G"))
	synctest.Test(t, func(t *testing.T) {
		conn, err := listener{Listener: ln, alive: context.Background()}.accept()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		raw, _ := conn.raw.(syscall.Conn).SyscallConn()
		for want := range 2 {
			var got int
			_ = raw.Control(func(fd uintptr) { got, err = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE) })
			if got != want || err != nil {
				t.Errorf("SO_KEEPALIVE is %d, want %d; %v", got, want, err)
			}
			time.Sleep(probeAfter + time.Second)
		}
	})
}
