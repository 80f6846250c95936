// Package metering reads what a request will cost from its body, and what it did
// cost from its answer's. It knows no transport and no policy.
package metering

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
)

// Paths are the places in answers that hold costs. They never change once made.
type Paths struct {
	root    node
	numbers map[string]int
}

// NewPaths returns the dotted paths of some numbers and, if asked, those of the LLM APIs' tokens.
func NewPaths(numbers []string, tokens bool) *Paths {
	p := &Paths{root: node{field: document}, numbers: map[string]int{}}
	for _, path := range numbers {
		if n := p.root.at(path); n.number == 0 {
			n.number = len(p.numbers) + 1
			p.numbers[path] = n.number - 1
		}
	}
	if tokens {
		addTokenPaths(&p.root)
	}
	return p
}

// An Answer reads an answer's body on its way to the client, in constant memory.
// Its findings are ready after Close.
type Answer struct {
	paths   *Paths
	dst     io.Writer
	scanner scanner
	events  *eventReader // nil unless it is an event stream
	pattern pattern
	misses  uint // events since one fitted the pattern
	hides   bool
	opaque  bool // it is neither JSON nor events
	// A compressed body goes through a pipe, since Go's decompressors ask for their input.
	compressed *io.PipeWriter
	inflated   chan error

	documents int
	lines     bool // its type says that it has a document on each line
	numbers   []number
	tally     tally
	cut       bool // it was not read to its end
}

// A number is the sum of those at one path, in the last document that has any.
type number struct {
	sum      float64
	document int // from 1
}

// NewAnswer returns the reader of an answer with this Content-Type and
// Content-Encoding, which passes it to dst. With hideUsage it leaves out the event
// that [Request.AskForUsage] asks for.
func NewAnswer(paths *Paths, dst io.Writer, contentType, encoding string, hideUsage bool) *Answer {
	a := &Answer{paths: paths, dst: dst, numbers: make([]number, len(paths.numbers))}
	a.scanner = scanner{root: &paths.root, found: a.found}
	a.scanner.reset()
	switch t := mediaType(contentType); {
	case t == "text/event-stream":
		a.events = &eventReader{scanner: &a.scanner, readAlike: a.readAlike}
	case strings.Contains(t, "json") || t == "" || t == "text/plain": // as from a handler that names no type
		a.lines = strings.Contains(t, "json") && !strings.HasSuffix(t, "/json") && !strings.HasSuffix(t, "+json")
	default:
		a.opaque = true
	}
	if isPlain(encoding) {
		a.hides = hideUsage && a.events != nil
	} else if !a.opaque {
		a.startInflating(encoding)
	}
	return a
}

func mediaType(contentType string) string {
	t, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(t))
}

func isPlain(encoding string) bool { return encoding == "" || strings.EqualFold(encoding, "identity") }

// Shortens reports whether the client may get less than is written, so that a stated length would be wrong.
func (a *Answer) Shortens() bool { return a.hides }

// Write reads p and passes it on. What the API has made counts even if the client no longer takes it.
func (a *Answer) Write(p []byte) (int, error) {
	switch {
	case a.hides:
		if err := a.events.filter(a.dst, p); err != nil {
			return 0, err
		}
		return len(p), nil
	case a.compressed != nil:
		_, _ = a.compressed.Write(p) // Close hears of a failure
	case !a.opaque:
		a.read(p)
	}
	return a.dst.Write(p)
}

func (a *Answer) read(p []byte) {
	if a.events != nil {
		a.events.read(p, func(int, lineEnd) {})
	} else {
		a.scanner.write(p)
	}
}

func (a *Answer) startInflating(encoding string) {
	var pipe *io.PipeReader
	pipe, a.compressed = io.Pipe()
	a.inflated = make(chan error, 1)
	go func() {
		plain, err := inflate(pipe, encoding)
		if err == nil {
			_, err = io.Copy(plainWriter{a}, plain)
		}
		_ = pipe.Close()
		a.inflated <- err
	}()
}

type plainWriter struct{ *Answer }

func (w plainWriter) Write(p []byte) (int, error) {
	w.read(p)
	return len(p), nil
}

var errEncoding = errors.New("unknown encoding")

func inflate(r io.Reader, encoding string) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate": // which some servers send without zlib's wrapping
		buffered := bufio.NewReader(r)
		if first, _ := buffered.Peek(1); len(first) == 1 && first[0]&0x0f != 8 {
			return flate.NewReader(buffered), nil
		}
		return zlib.NewReader(buffered)
	default:
		return nil, errEncoding
	}
}

// AcceptEncoding narrows the lines of a request's Accept-Encoding to what an
// Answer can read. Otherwise a client could hide its costs by asking for another.
func AcceptEncoding(lines []string) string {
	var kept []string
	for item := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		name, _, _ := strings.Cut(item, ";")
		if name = strings.ToLower(strings.TrimSpace(name)); name == "gzip" || name == "deflate" {
			kept = append(kept, strings.TrimSpace(item))
		}
	}
	if kept == nil {
		return "identity"
	}
	return strings.Join(kept, ", ")
}

// Close ends the reading, of a body that was whole or that broke off. It must be called once.
func (a *Answer) Close(whole bool) {
	a.cut = !whole
	if a.compressed != nil {
		_ = a.compressed.Close()
		_ = <-a.inflated // a body that cannot be inflated has no readable cost
	}
	if a.hides && len(a.events.held) > 0 && !a.events.unwanted {
		_, _ = a.dst.Write(a.events.held) // nobody is left to tell
	}
	a.tally.endDocument()
}

func (a *Answer) found(v *value) {
	if v.number != 0 {
		if n, ok := v.count(); ok {
			last := &a.numbers[v.number-1]
			if last.document != a.documents+1 {
				*last = number{document: a.documents + 1}
			}
			last.sum += n
		}
	}
	switch {
	case v.field == document && v.kind == anObject:
		a.documents++
		if onlyUsage := a.tally.endDocument(); a.hides {
			a.events.unwanted = onlyUsage
		}
	case v.field != noField:
		a.tally.add(v)
	}
}

// count returns the value as a number that is not negative. It may be in quotes, as protobuf's large ones are.
func (v *value) count() (float64, bool) {
	if v.kind == anObject || len(v.text) == 0 || len(v.text) >= maxText || v.text[0] == 'n' {
		return 0, false
	}
	return ParseCount(string(v.text))
}

// ParseCount reads a cost as an API writes it.
func ParseCount(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return n, err == nil && n >= 0 && !math.IsInf(n, 0)
}

// Sum returns the sum of the numbers at some of the paths, and whether there was
// any. It is final unless a stream broke off, which might have gone on to a later one.
func (a *Answer) Sum(paths []string) (sum float64, found, final bool) {
	all := true
	for _, path := range paths {
		n := a.numbers[a.paths.numbers[path]]
		sum, found, all = sum+n.sum, found || n.document > 0, all && n.document > 0
	}
	return sum, found, found && (!a.cut || all && !a.streamed())
}

func (a *Answer) streamed() bool { return a.events != nil || a.lines || a.documents > 1 }
