package gateway

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/cupo/cupo/internal/server"
)

// linger is how long the rest of an unwanted body is still taken.
const linger = 250 * time.Millisecond

// An exchange is the state of one request. It is also the ResponseWriter under
// the engine's, and so has the last word on headers.
type exchange struct {
	http.ResponseWriter
	cancel    context.CancelFunc
	upload    *server.Upload // nil unless a body is being forwarded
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
		if x.upload != nil && x.upload.BlocksConnection() {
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
	if isGRPC(r) {
		stall = 0 // its streams may be silent, and it has deadlines of its own
	}
	x.upload = server.StartUpload(x.ResponseWriter, r, stall)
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
		x.upload.Stop(linger)
	}
	if x.abandoned {
		panic(http.ErrAbortHandler) // a plain return would say 200 to a client that can still hear
	}
}
