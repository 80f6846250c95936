package redisstore

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyRedisSilenceTimesOut(t *testing.T) {
	const timeout = time.Second
	for name, test := range map[string]struct {
		paused, replyAt time.Duration
		want            error
	}{
		"a reply that waited through a pause": {paused: time.Minute},
		"a reply soon after a pause":          {paused: time.Minute, replyAt: time.Minute + timeout/2},
		"silence":                             {replyAt: timeout * 3 / 2, want: os.ErrDeadlineExceeded},
		"silence after a pause":               {paused: time.Minute, replyAt: time.Minute + 2*timeout, want: os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				defer near.Close()
				defer time.AfterFunc(test.replyAt, func() { _, _ = far.Write([]byte("+")) }).Stop()
				conn := &patientConn{Conn: near, timeout: timeout}
				if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
					t.Fatal(err)
				}
				time.Sleep(test.paused)
				if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, test.want) {
					t.Errorf("got %v, want %v", err, test.want)
				}
			})
		})
	}
}

func TestOnlyRedisSilenceFailsADial(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	const timeout = time.Second
	for name, test := range map[string]struct {
		pauses   int
		silent   bool
		connects bool
		takes    time.Duration
	}{
		"a pause":               {pauses: 1, connects: true, takes: time.Minute},
		"silence":               {silent: true, takes: timeout + timeout/10},
		"silence after a pause": {pauses: 1, silent: true, takes: time.Minute + timeout},
		"pause after pause":     {pauses: 100, takes: (1 + maxExtensions) * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				beforeConnecting := func(ctx context.Context, _, _ string, _ syscall.RawConn) error {
					if test.pauses--; test.pauses >= 0 {
						time.Sleep(time.Minute)
					} else if test.silent {
						<-ctx.Done()
					}
					return ctx.Err()
				}
				start := time.Now()
				conn, err := dial(t.Context(), listener.Addr().String(), net.Dialer{Timeout: timeout, ControlContext: beforeConnecting})
				if err == nil {
					defer conn.Close()
				}
				if (err == nil) != test.connects || time.Since(start) != test.takes {
					t.Errorf("got %v after %v, want it to take %v", err, time.Since(start), test.takes)
				}
			})
		})
	}
}
