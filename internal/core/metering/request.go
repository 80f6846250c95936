package metering

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"unicode"
)

// The bounds on request bodies, which are held while they are read.
const (
	// MaxForm is for a body in which a limit looks for a field, and MaxPrompt for one that goes to an LLM API.
	MaxForm   = 1 << 20
	MaxPrompt = 64 << 20
)

// A Fault is why a request's body cannot be taken. Its text quotes none of the body.
type Fault struct {
	Status int
	Text   string
}

func faultf(status int, format string, args ...any) *Fault {
	return &Fault{status, fmt.Sprintf(format, args...)}
}

// A Request is a request's body, held in memory until it has been read again or is closed.
type Request struct {
	// ContentType and Encoding are the request's headers.
	ContentType, Encoding string

	room *Room
	// plain is the body less its compression. It is nil if that is not known.
	plain []byte

	// An upload may still be reading when the answer has ended.
	mu     sync.Mutex
	taken  int64
	unread net.Buffers
	rest   io.Reader // what was not held
}

// Hold reads a body of at most limit bytes, whose stated length may be -1. Even
// with a fault, the Request gives all of the body again.
func (r *Request) Hold(room *Room, body io.Reader, length int64, limit int) (fault *Fault) {
	r.room, r.rest = room, body
	if length > int64(limit) {
		return tooLarge(limit)
	}
	sent, fault := r.readAll(body, length, limit)
	if r.unread = (net.Buffers{sent}); fault != nil {
		return fault
	}
	if r.rest = nil; isPlain(r.Encoding) || len(sent) == 0 {
		r.plain = sent
		return nil
	}
	inflated, err := inflate(bytes.NewReader(sent), r.Encoding)
	if errors.Is(err, errEncoding) {
		return faultf(http.StatusUnsupportedMediaType, "The request's Content-Encoding must be gzip or deflate, or none.")
	} else if err != nil {
		return &malformed
	}
	plain, fault := r.readAll(inflated, -1, limit)
	if fault == nil {
		r.plain = plain
	}
	return fault
}

var malformed = Fault{http.StatusBadRequest, "The request's body is malformed."}

func tooLarge(limit int) *Fault {
	return faultf(http.StatusRequestEntityTooLarge, "The request's body is over %d MiB.", limit>>20)
}

// readAll takes room as the bytes come, so that stating a length reserves nothing.
func (r *Request) readAll(src io.Reader, length int64, limit int) (body []byte, _ *Fault) {
	most := limit + 1 // the last byte finds the end
	if length >= 0 {
		most = int(length) + 1
	}
	for len(body) <= limit {
		if len(body) == cap(body) {
			size := max(2*len(body), freeBytes)
			if len(body) < most {
				size = min(size, most)
			}
			grown := r.room.grow(body, size)
			if grown == nil {
				return body, faultf(http.StatusServiceUnavailable, "Too many large requests are under way. This one was not executed.")
			}
			r.taken += roomFor(size) - roomFor(cap(body))
			body = grown
		}
		n, err := src.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return body, faultf(http.StatusRequestEntityTooLarge, "The request's body is over %d bytes.", over.Limit)
		}
		if errors.Is(err, io.EOF) && len(body) <= limit {
			return body, nil
		} else if err != nil && len(body) <= limit {
			r.rest = failedReader{err}
			return body, &malformed
		}
	}
	return body, tooLarge(limit)
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// Len returns the length of the body before it is read again, or -1 if not all of it is held.
func (r *Request) Len() (length int64) {
	if r.rest != nil {
		return -1
	}
	for _, piece := range r.unread {
		length += int64(len(piece))
	}
	return length
}

// Read gives the body again.
func (r *Request) Read(p []byte) (int, error) {
	r.mu.Lock()
	n, _ := r.unread.Read(p) // its only error is its end
	drained := len(r.unread) == 0
	r.mu.Unlock()
	if drained {
		_ = r.Close() // an answer can take minutes
	}
	switch {
	case n > 0 || !drained:
		return n, nil
	case r.rest != nil:
		return r.rest.Read(p)
	default:
		return 0, io.EOF
	}
}

// Close lets go of the body.
func (r *Request) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.room.giveBack(r.taken)
	r.taken, r.unread, r.plain = 0, nil, nil
	return nil
}

// IsUpload reports whether a Content-Type is that of a file or of gRPC, in which there is no prompt to read.
func IsUpload(contentType string) bool {
	kind, subtype, _ := strings.Cut(mediaType(contentType), "/")
	return kind == "multipart" || kind == "audio" || kind == "image" || kind == "video" || strings.HasPrefix(subtype, "grpc")
}

var byteOrderMark = []byte("\uFEFF")

// scan finds the values of a JSON body at some paths, which are spelt as by foldName.
func (r *Request) scan(root *node, found func(*value)) {
	body := bytes.TrimPrefix(r.plain, byteOrderMark)
	s := scanner{root: root, found: found, folds: true, offset: len(r.plain) - len(body)}
	s.reset()
	s.write(body)
}

// foldName returns one spelling for all the names that some backend takes as
// equal: Go and .NET ignore case, protobuf underscores, and PHP dots and spaces.
func foldName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	return strings.Map(func(c rune) rune {
		switch c {
		case '_', '-', '.', ' ', '[', ']':
			return -1
		}
		return foldCase(c)
	}, name)
}

// foldCase goes by way of upper case, where ſ meets s.
func foldCase(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }

// foldPath is foldName for each name of a dotted path.
func foldPath(path string) string {
	names := strings.Split(path, ".")
	for i, name := range names {
		names[i] = foldName(name)
	}
	return strings.Join(names, ".")
}
