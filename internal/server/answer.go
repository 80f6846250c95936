package server

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/http1"
)

// WriteHead starts an answer. The header must say how its body is framed.
// Nothing is sent until the buffer fills, Flush is called or the handler returns.
func (r *Request) WriteHead(status int, header *http1.Header) {
	head := strconv.AppendInt(append(r.out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	head = append(append(append(head, ' '), http.StatusText(status)...), "\r\n"...)
	head = header.Append(head)
	if status >= http.StatusOK {
		if !header.Has("Date") {
			head = http1.AppendField(head, "Date", today())
		}
		// The rest of a body must never be read as a request.
		if r.Close = r.Close || r.bodyLeft.Load() > 0 || r.conn.server.open.Err() != nil; r.Close {
			head = http1.AppendField(head, "Connection", "close")
		}
	}
	_, _ = r.out.Write(append(head, "\r\n"...)) // a failure ends the context
}

// Reply gives a whole answer, and sees to its framing.
func (r *Request) Reply(status int, header *http1.Header, body string) {
	header.DeleteFunc(func(name string) bool { return name == "Content-Length" || name == "Transfer-Encoding" })
	if r.Method != http.MethodHead || body != "" {
		header.Add("Content-Length", strconv.Itoa(len(body)))
	}
	r.WriteHead(status, header)
	if r.Method != http.MethodHead {
		_, _ = r.out.WriteString(body)
	}
}

func (r *Request) Write(p []byte) (int, error) { return r.out.Write(p) }

// Flush sends what has been written.
func (r *Request) Flush() error { return r.out.Flush() }

// Abort has the connection closed with no more sent, so that a cut answer never looks whole.
func (r *Request) Abort() { r.conn.cancel() }

// A sender is under a request's buffered writer.
type sender struct{ request *Request }

func (s sender) Write(p []byte) (int, error) {
	n, err := s.request.conn.Write(p)
	if err != nil {
		s.request.Abort()
	}
	return n, err
}

type date struct {
	second int64
	text   string
}

var lastDate atomic.Pointer[date]

// today returns the value of a Date header, which it formats once a second.
func today() string {
	now, last := time.Now(), lastDate.Load()
	if last == nil || last.second != now.Unix() {
		last = &date{now.Unix(), now.UTC().Format(http.TimeFormat)}
		lastDate.Store(last)
	}
	return last.text
}
