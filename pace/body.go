package pace

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// A discarded body is read so that its connection can be reused, but only so far.
const (
	drainBytes = 64 << 10
	drainTime  = time.Second
)

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

func replayable(r *http.Request) bool { return !hasBody(r) || r.GetBody != nil }

// rewind returns r, or a copy of it with a new body.
func rewind(r *http.Request) (*http.Request, error) {
	if !hasBody(r) {
		return r, nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil, fmt.Errorf("replaying the body: %w", err)
	}
	again := *r
	again.Body = body
	return &again, nil
}

func closeBody(r *http.Request) {
	if r.Body != nil {
		_ = r.Body.Close()
	}
}

// buffer closes resp's body, and puts what could be read of it in its place.
func buffer(resp *http.Response) *http.Response {
	body := resp.Body
	closeOnce := sync.OnceFunc(func() { _ = body.Close() })
	defer closeOnce()
	defer time.AfterFunc(drainTime, closeOnce).Stop()
	data, err := io.ReadAll(io.LimitReader(body, drainBytes))
	resp.Body = io.NopCloser(bytes.NewReader(data))
	if cut := err != nil || len(data) == drainBytes; cut && resp.ContentLength > int64(len(data)) {
		resp.ContentLength = int64(len(data))
		resp.Header.Del("Content-Length")
	}
	return resp
}

// watch returns body, made to call end once when it is over.
func watch(body io.ReadCloser, end func()) io.ReadCloser {
	watched := &watchedBody{ReadCloser: body, end: end}
	if w, ok := body.(io.Writer); ok { // after 101 Switching Protocols
		return &watchedStream{watched, w}
	}
	return watched
}

type watchedBody struct {
	io.ReadCloser
	end   func()
	ended sync.Once
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended.Do(b.end)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.ended.Do(b.end)
	return b.ReadCloser.Close()
}

type watchedStream struct {
	*watchedBody
	io.Writer
}

// CloseWrite lets a proxy pass on a half-close, as net/http's own body does.
func (s *watchedStream) CloseWrite() error {
	if w, ok := s.Writer.(interface{ CloseWrite() error }); ok {
		return w.CloseWrite()
	}
	return fmt.Errorf("CloseWrite: %w", http.ErrNotSupported)
}
