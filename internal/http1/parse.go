package http1

import (
	"bufio"
	"bytes"
	"sync"

	"github.com/valyala/fasthttp"
)

// MaxHead is the size of the largest ordinary head.
const MaxHead = 8 << 10

// Head returns the head with which data starts, or nil if its end is not there.
func Head(data []byte) []byte {
	const end = "\r\n\r\n"
	if i := bytes.Index(data, []byte(end)); i >= 0 {
		return data[:i+len(end)]
	}
	return nil
}

// A parser turns what fasthttp finds into strings of their own, all cut from
// one allocation. Nothing that it returns aliases a buffer.
type parser struct {
	request  fasthttp.RequestHeader
	response fasthttp.ResponseHeader
	source   bytes.Reader
	in       *bufio.Reader
	text     []byte
	ends     []int // of each piece of the text
}

var parsers = sync.Pool{New: func() any {
	p := &parser{in: bufio.NewReaderSize(nil, MaxHead)}
	p.response.SetNoDefaultContentType(true)
	return p
}}

// read has fasthttp parse the whole of head. It gets a copy, because it joins
// folded lines in place, and net/http may yet need the original.
func (p *parser) read(head []byte, parse func(*bufio.Reader) error) bool {
	p.source.Reset(head)
	p.in.Reset(&p.source)
	p.text, p.ends = p.text[:0], p.ends[:0]
	return len(head) <= MaxHead && parse(p.in) == nil && p.in.Buffered() == 0
}

// keep queues a name and a value.
func (p *parser) keep(name, value []byte) {
	p.text = append(append(p.text, name...), value...)
	p.ends = append(p.ends, len(p.text)-len(value), len(p.text))
}

// finish puts the queued fields in h, and returns the two pieces of the start
// line that were queued first. It fails unless each line of head ends in CRLF
// and made one field: fasthttp merges or drops some, and allows spaces in names.
func (p *parser) finish(head []byte, h *Header) (first, second string, ok bool) {
	lines := len(p.ends)/2 + 1 // and the empty one
	if bytes.Count(head, []byte{'\n'}) != lines || bytes.Count(head, []byte{'\r'}) != lines {
		return "", "", false
	}
	text := string(p.text)
	h.Reset()
	for i := 2; i < len(p.ends); i += 2 {
		name := text[p.ends[i-1]:p.ends[i]]
		if !tokenBytes.hasAll(name) {
			return "", "", false
		}
		h.add(name, text[p.ends[i]:p.ends[i+1]])
	}
	return text[:p.ends[0]], text[p.ends[0]:p.ends[1]], true
}
