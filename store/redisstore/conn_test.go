package redisstore

import (
	"errors"
	"net"
	"os"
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
