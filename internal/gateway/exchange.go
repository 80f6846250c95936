package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// An exchange is the state of one request. It is also the ResponseWriter under
// the engine's, and so has the last word on headers.
type exchange struct {
	http.ResponseWriter
	cancel    context.CancelFunc
	upload    *upload        // nil unless a body is being forwarded
	answer    *http.Response // the API's, once it has begun
	sends     int
	abandoned bool
}

type exchangeKey struct{}

func startExchange(w http.ResponseWriter, r *http.Request) (*exchange, *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	x := &exchange{ResponseWriter: w, cancel: cancel}
	return x, r.WithContext(context.WithValue(ctx, exchangeKey{}, x))
}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	if header := x.Header(); status >= http.StatusOK {
		if _, typed := header["Content-Type"]; !typed {
			header["Content-Type"] = nil // or net/http guesses one
		}
		if x.upload != nil && x.upload.blocksConnection() {
			header.Set("Connection", "close") // the rest of the body must never be read as a request
		}
		if x.answer != nil && x.answer.StatusCode != status {
			x.dropAnswer()
		}
	}
	x.ResponseWriter.WriteHeader(status)
}

// dropAnswer keeps the refusal that replaces an answer from waiting for its end,
// which may never come. A short one is still read, to keep the connection.
func (x *exchange) dropAnswer() {
	if length := x.answer.ContentLength; length < 0 || length > bufferSize {
		_ = x.answer.Body.Close()
		x.answer.Body = http.NoBody
	} else {
		x.answer.Body = unwanted{x.answer.Body}
	}
}

// An unwanted body may break off without cutting the refusal that replaces it.
type unwanted struct{ io.ReadCloser }

func (u unwanted) Read([]byte) (int, error) {
	_, _ = io.Copy(io.Discard, u.ReadCloser)
	return 0, io.EOF
}

// startUpload returns r's body in the form in which it is forwarded.
func (x *exchange) startUpload(r *http.Request, stall time.Duration) io.ReadCloser {
	control := http.NewResponseController(x.ResponseWriter)
	_ = control.EnableFullDuplex()           // the API may answer while it reads
	_ = control.SetReadDeadline(time.Time{}) // from here on, each read sets its own
	if isGRPC(r) {
		stall = 0 // its streams may be silent, and it has deadlines of its own
	}
	x.upload = &upload{ReadCloser: r.Body, control: control, stall: stall, http1: r.ProtoMajor == 1}
	return x.upload
}

// abandon gives a client that left or stalled no answer. The engine then settles
// nothing, so that leaving earns no refund.
func (x *exchange) abandon() {
	x.abandoned = true
	x.cancel()
}

func (x *exchange) finish() {
	defer x.cancel()
	if x.upload != nil {
		x.upload.stop()
	}
	if x.abandoned {
		panic(http.ErrAbortHandler) // a plain return would say 200 to a client that can still hear
	}
}

// errUpload marks a failure to read the request's body, which is not the API's fault.
var errUpload = errors.New("reading the request's body")

// linger is how long the rest of an unwanted body is still taken. Closing on
// unread data resets the connection, which can destroy the answer.
const linger = 250 * time.Millisecond

// An upload is a request's body that may take any time, but may not stall.
// The transport reads it in a goroutine that can outlive the handler.
type upload struct {
	io.ReadCloser
	stall    time.Duration // zero means no limit
	http1    bool
	complete atomic.Bool
	reading  sync.Mutex

	mu      sync.Mutex
	control *http.ResponseController // nil once stopped: it dies with the handler
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.complete.Load() {
		return 0, io.EOF
	}
	if u.stall > 0 {
		u.setDeadline(time.Now().Add(u.stall))
		defer u.setDeadline(time.Time{}) // time spent waiting for the API is not the client's
	}
	n, err := u.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		u.complete.Store(true)
	} else if err != nil {
		err = fmt.Errorf("%w: %w", errUpload, err)
	}
	return n, err
}

func (u *upload) setDeadline(deadline time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.control != nil {
		_ = u.control.SetReadDeadline(deadline)
	}
}

// blocksConnection reports whether unread body stands before the next request.
func (u *upload) blocksConnection() bool { return u.http1 && !u.complete.Load() }

// stop gives the connection back to the server.
func (u *upload) stop() {
	u.mu.Lock()
	control := u.control
	u.control = nil
	u.mu.Unlock()
	if u.blocksConnection() {
		_ = control.SetReadDeadline(time.Now().Add(linger))
		// Wait for a read in progress: the server would end it by clearing the
		// deadline, and then wait for the rest of the body for ever.
		u.reading.Lock()
		defer u.reading.Unlock()
	}
}
