package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/http1"
	"github.com/cupo/cupo/internal/server"
)

const (
	// lateAfter is how long a call runs before it pays for watching its client.
	lateAfter = 100 * time.Millisecond
	// maxAnswerHead is net/http's bound on the head of an answer.
	maxAnswerHead = 10 << 20
)

// A call is one sending of a request to the API on the fast path. It runs on
// the client's goroutine, with a second only for an upload or once it is late.
type call struct {
	client  *server.Request
	text    []byte // the request's head, and its body if that is whole
	whole   bool
	conn    *apiConn
	turn    *server.Turn
	sendErr error
	in      *bufio.Reader // reads the call
	timeout time.Duration // for the answer to start
	allowed int64         // how much more may be read
	heard   bool          // the API has sent something
	// keep is nil until the call is late. Then it stops the client's leaving from
	// cutting conn, and reports whether it was in time.
	keep func() bool

	mu       sync.Mutex // guards these and conn's read deadline during an upload
	sentAt   time.Time  // zero until the whole request is sent
	answered bool
	stalled  bool // the API stopped taking the upload
}

func (c *call) init() {
	c.in = bufio.NewReaderSize(c, http1.MaxHead)
	c.turn = server.NewTurn(c.send)
}

// errStale says that nothing was sent, because the API had closed an idle
// connection, or had sent something that would pass for the answer.
var errStale = errors.New("stale connection")

// start sends the request's text, and then any more of its body.
func (c *call) start(conn *apiConn) error {
	c.conn, c.heard, c.keep, c.answered, c.stalled = conn, false, nil, false, false
	c.in.Reset(c)
	if conn.hasBuffered() {
		return errStale
	}
	c.sentAt = time.Now()
	_ = conn.SetReadDeadline(c.sentAt.Add(min(lateAfter, c.timeout)))
	if conn.lastUsed.IsZero() {
		c.send()
	} else if !c.turn.Take(conn.socket) {
		return errStale
	}
	if c.sendErr == nil && !c.whole {
		c.sentAt = time.Time{}
		c.becomeLate()
		c.client.Upload(c.upload)
	}
	return c.sendErr
}

func (c *call) send() (await bool) {
	_, c.sendErr = c.conn.Write(c.text)
	return c.sendErr == nil && c.whole
}

func (c *call) upload() {
	_, err := copyBody(c.conn, c.client, c.client.Length)
	c.update(func() {
		// After any other failure to write, the API's early answer can still be read.
		if c.stalled = isTimeout(err); err == nil {
			c.sentAt = time.Now()
		}
	})
}

func (c *call) becomeLate() {
	c.keep = context.AfterFunc(c.client.Context(), c.conn.cut)
	c.update(func() {})
	c.client.Watch()
}

// update changes the state of a late call, and sets the deadline that fits it.
func (c *call) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	var deadline time.Time
	if c.stalled {
		deadline = longAgo
	} else if !c.answered && !c.sentAt.IsZero() {
		deadline = c.sentAt.Add(c.timeout)
	}
	_ = c.conn.SetReadDeadline(deadline)
}

// beginBody lifts the bounds that were for the answer's head.
func (c *call) beginBody() {
	if c.allowed = math.MaxInt64; c.keep == nil {
		c.answered = true
	} else {
		c.update(func() { c.answered = true })
	}
}

// Read first sends the client all that there is so far. So nothing waits for
// the API's next piece, and an answer that came in one read leaves in one write.
func (c *call) Read(p []byte) (int, error) {
	if err := c.client.Flush(); err != nil {
		return 0, err
	}
	if c.allowed <= 0 {
		return 0, errors.New("the answer's head is too large")
	}
	n, err := c.conn.Read(p)
	if c.keep == nil && errors.Is(err, os.ErrDeadlineExceeded) {
		if c.becomeLate(); n > 0 {
			err = nil
		} else {
			n, err = c.conn.Read(p)
		}
	}
	c.allowed, c.heard = c.allowed-int64(n), c.heard || n > 0
	return n, err
}

// mayRepeat reports whether a call on a reused connection failed as it would if
// the API had been closing that as idle, and sending it again can do no harm.
func (c *call) mayRepeat(err error) bool {
	switch r := c.client; r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Length == 0 && !c.heard && !isTimeout(err) && r.Context().Err() == nil
	default:
		return false
	}
}

// end returns the connection if it can take another request, and else closes
// it. finished says that the answer was read to its end, and allows another.
func (c *call) end(finished bool) (reusable *apiConn) {
	conn := c.conn
	if conn == nil {
		return nil
	}
	if c.keep != nil {
		c.mu.Lock()
		finished = c.keep() && finished && !c.sentAt.IsZero()
		c.mu.Unlock()
	}
	if finished && c.in.Buffered() == 0 {
		reusable = conn
	} else {
		conn.cut() // which also ends an upload's write
	}
	c.client.Unwatch()
	c.conn = nil
	return reusable
}

var largeBuffers = sync.Pool{New: func() any { return new([4 * bufferSize]byte) }}

// copyBody is io.Copy through a pooled buffer. A body known to be large gets a
// large one, to save system calls; a stream that may stay open for hours does not.
func copyBody(dst io.Writer, src io.Reader, length int64) (int64, error) {
	if length > bufferSize {
		buffer := largeBuffers.Get().(*[4 * bufferSize]byte)
		defer largeBuffers.Put(buffer)
		return io.CopyBuffer(dst, src, buffer[:])
	}
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	return io.CopyBuffer(dst, src, buffer)
}
