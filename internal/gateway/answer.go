package gateway

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/cupo/cupo/internal/http1"
	"github.com/cupo/cupo/internal/server"
)

// An answer is the API's, on the fast path.
type answer struct {
	http1.Response
	// odd is set if the head was not ordinary. net/http has then read it, and
	// reads a body that is in chunks or lasts until the connection closes.
	odd *http.Response
}

// read reads the next head, and removes the headers that the client does not get.
func (a *answer) read(in *bufio.Reader, client *server.Request) error {
	if _, err := in.Peek(1); err != nil {
		return err
	}
	arrived, _ := in.Peek(in.Buffered())
	if head := http1.Head(arrived); head != nil && a.Parse(head) {
		_, _ = in.Discard(len(head))
	} else if err := a.readOdd(in, client.Method); err != nil {
		return err
	}
	if a.Status == http.StatusNotModified {
		a.Header.Delete("Content-Type")
	}
	if !allowsBody(a.Status) {
		a.Header.Delete("Content-Length")
	}
	if a.Status >= http.StatusOK {
		a.dropHopByHop()
	}
	return nil
}

func (a *answer) readOdd(in *bufio.Reader, method string) error {
	res, err := http.ReadResponse(in, &http.Request{Method: method})
	if err != nil {
		return err
	}
	if res.StatusCode < http.StatusContinue || res.StatusCode == http.StatusSwitchingProtocols {
		return fmt.Errorf("unexpected status %d", res.StatusCode)
	}
	a.odd, a.Status, a.Length, a.Close = res, res.StatusCode, res.ContentLength, res.Close
	a.Header.Reset()
	for name, values := range res.Header {
		for _, value := range values {
			a.Header.Add(name, value)
		}
	}
	a.Header.Delete("Transfer-Encoding")
	return nil
}

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// isHopByHop reports whether a header is always about one connection. The list is httputil's.
func isHopByHop(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

func (a *answer) dropHopByHop() {
	a.Header.DeleteFunc(isHopByHop)
	if a.odd == nil {
		return
	}
	for _, line := range a.odd.Header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			a.Header.Delete(http.CanonicalHeaderKey(strings.Trim(name, " \t")))
		}
	}
	if len(a.odd.Trailer) > 0 {
		a.Header.Add("Trailer", strings.Join(slices.Sorted(maps.Keys(a.odd.Trailer)), ", "))
	}
}

func (a *answer) hasBody(client *server.Request) bool {
	return allowsBody(a.Status) && client.Method != http.MethodHead
}

// send passes the answer on, and reads it to its end unless it fails.
func (a *answer) send(client *server.Request, in *bufio.Reader) error {
	if !a.hasBody(client) {
		client.WriteHead(a.Status, &a.Header)
		return nil
	}
	if a.odd != nil && !a.Header.Has("Content-Length") {
		return a.sendChunks(client)
	}
	client.WriteHead(a.Status, &a.Header)
	if a.Length <= int64(in.Buffered()) {
		body, _ := in.Peek(int(a.Length))
		_, _ = in.Discard(len(body))
		_, err := client.Write(body)
		return err
	}
	n, err := copyBody(client, io.LimitReader(in, a.Length), a.Length)
	if err == nil && n < a.Length {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (a *answer) sendChunks(client *server.Request) error {
	a.Header.Add("Transfer-Encoding", "chunked")
	client.WriteHead(a.Status, &a.Header)
	chunks := httputil.NewChunkedWriter(client)
	if _, err := copyBody(chunks, a.odd.Body, a.Length); err != nil {
		return err
	}
	_ = chunks.Close() // a failure to write lasts, and shows below
	_ = a.odd.Trailer.Write(client)
	_, err := io.WriteString(client, "\r\n")
	return err
}

// skip reads a body that is not wanted, if that takes no waiting.
func (a *answer) skip(client *server.Request, in *bufio.Reader) (skipped bool) {
	if !a.hasBody(client) {
		return true
	}
	if a.Length != int64(in.Buffered()) {
		return false
	}
	_, _ = in.Discard(in.Buffered())
	return true
}
