package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/http1"
)

// maxDiscard is the longest unwanted body that is read to keep a connection, as in net/http.
const maxDiscard = 256 << 10

// A Request is an ordinary request on the fast path, and the means to answer it.
// Reading it gives the body, and writing it sends the answer's.
type Request struct {
	http1.Request

	conn        *fastConn
	buffer      [http1.MaxHead]byte
	unread      []byte // in buffer
	out         *bufio.Writer
	bodyLeft    atomic.Int64
	hasDeadline bool // for the body

	watched     chan struct{} // nil unless a watcher was started; closed when it ends
	mu          sync.Mutex    // orders the watcher's deadlines and its interruption
	interrupted bool
}

var requests = sync.Pool{New: func() any {
	r := new(Request)
	r.out = bufio.NewWriterSize(sender{r}, len(r.buffer))
	return r
}}

func newRequest(c *fastConn) *Request {
	r := requests.Get().(*Request)
	r.conn = c
	return r
}

func (r *Request) release() {
	r.Header.Reset()
	r.out.Reset(sender{r})
	r.conn, r.unread, r.Method, r.Host, r.Target = nil, nil, "", "", ""
	requests.Put(r)
}

// Peer returns the connection's address.
func (r *Request) Peer() netip.Addr { return r.conn.peer }

// IsTLS reports whether the request came over TLS.
func (r *Request) IsTLS() bool { return r.conn.server.TLS != nil }

// Context ends when the client is found to have left or stalled, or is cut off.
func (r *Request) Context() context.Context { return r.conn.ctx }

// fill reads more into the buffer.
func (r *Request) fill() error {
	have := copy(r.buffer[:], r.unread)
	if r.unread = r.buffer[:have]; have == len(r.buffer) {
		return bufio.ErrBufferFull
	}
	n, err := r.conn.Read(r.buffer[have:])
	if r.unread = r.buffer[:have+n]; n > 0 {
		return nil
	}
	return err
}

// TakeBody consumes the body if all of it has arrived, and appends it to dst.
func (r *Request) TakeBody(dst []byte) (_ []byte, taken bool) {
	if r.Length > int64(len(r.unread)) {
		return dst, false
	}
	dst, r.unread = append(dst, r.unread[:r.Length]...), r.unread[r.Length:]
	r.bodyLeft.Store(0)
	return dst, true
}

// Read reads the body. The stall timeout bounds all of it or, in an upload, each piece.
func (r *Request) Read(p []byte) (n int, err error) {
	left := r.bodyLeft.Load()
	if left == 0 {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), left)]
	if len(r.unread) > 0 {
		n = copy(p, r.unread)
		r.unread = r.unread[n:]
	} else {
		if !r.hasDeadline || r.watched != nil {
			r.hasDeadline = true
			r.setReadDeadline(time.Now().Add(r.conn.server.StallTimeout))
		}
		n, err = r.conn.Read(p)
	}
	if r.bodyLeft.Add(int64(-n)) == 0 || err == nil {
		return n, nil
	}
	if r.watched != nil {
		r.lose()
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Discard skips the rest of a short body, so that the connection can go on.
func (r *Request) Discard() {
	if left := r.bodyLeft.Load(); left > 0 && left < maxDiscard && !r.Close {
		_, _ = io.Copy(io.Discard, r)
	}
}

// Watch has the context end as soon as the client leaves. That takes a
// goroutine, so it is for answers that are late. It does nothing while the body is unread.
func (r *Request) Watch() {
	if r.watched == nil && r.bodyLeft.Load() == 0 {
		r.Upload(func() {})
	}
}

// Upload runs send, which alone may read the body, beside the handler. Then it watches.
func (r *Request) Upload(send func()) {
	r.watched = make(chan struct{})
	go func() {
		defer close(r.watched)
		if send(); r.bodyLeft.Load() > 0 {
			return
		}
		r.setReadDeadline(time.Time{})
		for len(r.unread) < len(r.buffer) { // what arrives is the next request
			if r.fill() != nil {
				r.lose()
				return
			}
		}
	}()
}

// Unwatch ends Watch or Upload, and waits for that. It fails send's reads, but not its writes.
func (r *Request) Unwatch() {
	if r.watched == nil {
		return
	}
	r.mu.Lock()
	r.interrupted = true
	_ = r.conn.SetReadDeadline(time.Unix(1, 0))
	r.mu.Unlock()
	<-r.watched
	r.watched, r.interrupted = nil, false
}

func (r *Request) setReadDeadline(deadline time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.interrupted {
		_ = r.conn.SetReadDeadline(deadline)
	}
}

// lose gives the client up after the watcher's read has failed, unless Unwatch made it fail.
func (r *Request) lose() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.interrupted {
		r.Abort()
	}
}
