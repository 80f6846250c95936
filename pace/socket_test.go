package pace_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
)

// hangUpHTTP1 answers the first request, and drops the connection after reading the second.
func hangUpHTTP1(t *testing.T, seen *atomic.Int64) (url string, base *http.Transport) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			t.Errorf("the request gained a body")
		}
		if seen.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, server.Client().Transport.(*http.Transport)
}

// resetHTTP2 resets the second stream with an error code, which net/http's server cannot be made to do.
func resetHTTP2(t *testing.T, seen *atomic.Int64, code byte) (url string, base *http.Transport) {
	const headers, reset, settings, endStreamAndHeaders, status200 = 1, 3, 4, 5, 0x88
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2 = true
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		write := func(kind, flags byte, stream []byte, payload ...byte) {
			_, _ = conn.Write(slices.Concat([]byte{0, 0, byte(len(payload)), kind, flags}, stream, payload))
		}
		_, _ = io.CopyN(io.Discard, conn, int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
		write(settings, 0, make([]byte, 4))
		for frame := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, frame); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(frame)>>8))
			switch {
			case frame[3] != headers:
			case seen.Add(1) == 2:
				write(reset, 0, frame[5:], 0, 0, 0, code)
			default:
				write(headers, endStreamAndHeaders, frame[5:], status200)
			}
		}
	}}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, server.Client().Transport.(*http.Transport)
}

func TestNetHTTPDoesNotResendWhatIsNeverRepeated(t *testing.T) {
	const protocolError, refusedStream = 1, 7 // only the second says that the request went unprocessed
	t.Run("HTTP1 alone resends", func(t *testing.T) {
		var seen atomic.Int64
		url, base := hangUpHTTP1(t, &seen)
		crowd(t, base, 1, 2, "GET "+url+"/once/1")
		equal(t, "requests seen", seen.Load(), 3)
	})
	givesUpOnTheSecond := func(t *testing.T, url string, base *http.Transport, cause string) {
		c := pace.New(pace.WithBase(base), neverRepeat)
		expect(t, c, 200, "GET "+url+"/once/1")
		e := givesUp(t.Context(), t, c, "GET "+url+"/once/1")
		equal(t, "error", e.Error(), "pace: gave up after 1 attempt: "+cause+"; the request may have been executed")
		expect(t, c, 200, "GET "+url+"/once/1")
	}
	t.Run("HTTP1", func(t *testing.T) {
		var seen atomic.Int64
		url, base := hangUpHTTP1(t, &seen)
		givesUpOnTheSecond(t, url, base, "the reply was lost")
		equal(t, "requests seen", seen.Load(), 3)
	})
	t.Run("HTTP1, and the server is gone", func(t *testing.T) {
		var seen, dials atomic.Int64
		url, base := hangUpHTTP1(t, &seen)
		base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1) == 2 {
				return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		givesUpOnTheSecond(t, url, base, "the reply was lost")
	})
	t.Run("HTTP2", func(t *testing.T) {
		var seen atomic.Int64
		url, base := resetHTTP2(t, &seen, protocolError)
		givesUpOnTheSecond(t, url, base, "stream error: stream ID 3; PROTOCOL_ERROR; received from peer")
		equal(t, "requests seen", seen.Load(), 3)
	})
	t.Run("but resends a refused stream", func(t *testing.T) {
		var seen atomic.Int64
		url, base := resetHTTP2(t, &seen, refusedStream)
		crowd(t, pace.New(pace.WithBase(base), neverRepeat), 1, 2, "GET "+url+"/once/1")
		equal(t, "requests seen", seen.Load(), 3)
	})
}

func TestRefusalsShareOneConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int64
		base := &http.Transport{MaxConnsPerHost: 1, DialContext: func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			near, far := net.Pipe()
			go func() {
				for in := bufio.NewReader(far); ; {
					if _, err := http.ReadRequest(in); err != nil {
						return
					}
					fmt.Fprint(far, "HTTP/1.1 429 No\r\nRetry-After: 1\r\nContent-Length: 30000\r\n\r\n", strings.Repeat("x", 30000))
				}
			}()
			return near, nil
		}}
		c := pace.New(pace.WithBase(base), pace.WithClient(policy.Client{Attempts: 5, Concurrency: 1}))
		defer c.CloseIdleConnections() // or the bubble would not end
		e := givesUp(t.Context(), t, c, "GET /")
		body, _ := io.ReadAll(e.Response.Body)
		equal(t, "attempts", e.Attempts, 5)
		equal(t, "last body", len(body), 30000)
		equal(t, "connections", dials.Load(), 1)
	})
}

func TestAnUpgradedConnectionStaysWritable(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}))
	defer server.Close()
	c := pace.New(pace.WithBase(server.Client().Transport), pace.WithClient(policy.Client{Concurrency: 1, NeverRepeat: []string{"/"}}))
	resp, err := c.RoundTrip(request(t.Context(), "GET "+server.URL+"/", "Connection: Upgrade", "Upgrade: echo"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	stream := resp.Body.(interface {
		io.ReadWriter
		CloseWrite() error
	})
	fmt.Fprint(stream, "hello")
	equal(t, "half-close", stream.CloseWrite(), nil)
	echo, _ := io.ReadAll(stream)
	equal(t, "echo", string(echo), "hello")
}
