package pace

import (
	"io"
	"net/http"
	"sync"

	"github.com/cupo/cupo/internal/client/pacer"
	"github.com/cupo/cupo/internal/core/metering"
)

// settleCost tells call what resp used, once the caller has read it.
func settleCost(resp *http.Response, call *pacer.Call, paths *metering.Paths) {
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		call.Used(nil)
	case resp.StatusCode != http.StatusSwitchingProtocols:
		answer := metering.NewAnswer(paths, io.Discard, resp.Header.Get("Content-Type"), resp.Header.Get("Content-Encoding"), false)
		body := &countedBody{ReadCloser: resp.Body, answer: answer}
		resp.Body = watch(body, func() {
			body.finish()
			call.Used(answer)
		})
	}
}

// A countedBody shows all that is read to answer.
type countedBody struct {
	io.ReadCloser

	mu       sync.Mutex // a body may be closed during a read
	answer   *metering.Answer
	finished bool
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.finished {
		_, _ = b.answer.Write(p[:n]) // io.Discard does not fail
	}
	return n, err
}

func (b *countedBody) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	b.answer.Close(true) // SDKs stop at an answer's last word, without waiting for io.EOF
}
