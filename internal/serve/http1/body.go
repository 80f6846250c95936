package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
	"strconv"
)

// A Body reads one message's body from a connection, and no more. If the
// connection ends first, the error is io.ErrUnexpectedEOF.
type Body struct {
	// Trailer is filled in at the end of a chunked body.
	Trailer Header

	in     *bufio.Reader
	left   int64     // or UnknownLength
	chunks io.Reader // nil unless chunked
}

// Reset starts a body. One of unknown length that is not chunked lasts until the connection closes.
func (b *Body) Reset(in *bufio.Reader, length int64, chunked bool) {
	b.Trailer.Reset()
	b.in, b.left, b.chunks = in, length, nil
	if chunked {
		b.chunks = httputil.NewChunkedReader(in)
	}
}

// Read returns io.EOF with the last bytes if it can tell without waiting.
func (b *Body) Read(p []byte) (int, error) {
	switch {
	case b.left == 0:
		return 0, io.EOF
	case b.chunks != nil:
		n, err := b.chunks.Read(p)
		if errors.Is(err, io.EOF) {
			if err := b.readTrailer(); err != nil {
				return n, err
			}
			b.left = 0
		}
		return n, err
	case b.left == UnknownLength:
		return b.in.Read(p)
	}
	n, err := b.in.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left == 0 {
		return n, io.EOF
	}
	return n, tooSoon(err)
}

// Skip drops the rest of the body if that takes no waiting, and reports whether the body has ended.
func (b *Body) Skip() (ended bool) {
	if b.left > 0 && b.left <= int64(b.in.Buffered()) {
		_, _ = b.in.Discard(int(b.left))
		b.left = 0
	}
	return b.left == 0
}

func (b *Body) readTrailer() error {
	var text []byte
	for len(text) < BufferSize {
		line, err := b.in.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return ErrTooLarge
		case err != nil:
			return tooSoon(err)
		case !bytes.HasSuffix(line, []byte("\r\n")): // servers disagree on whether it would end the message
			return errors.New("a bare line feed in the trailer")
		case len(line) > len("\r\n"):
			text = append(text, line...)
		case text == nil:
			return nil
		default:
			fields, err := readFields(append(text, line...))
			b.Trailer.AddAll(fields)
			return err
		}
	}
	return ErrTooLarge
}

func tooSoon(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// WriteChunk writes p as one chunk of a body.
func WriteChunk(out *bufio.Writer, p []byte) (int, error) {
	if len(p) == 0 { // an empty chunk would end the body
		return 0, nil
	}
	// A bufio.Writer keeps its first error, so the last call reports it.
	_, _ = out.Write(append(strconv.AppendInt(out.AvailableBuffer(), int64(len(p)), 16), "\r\n"...))
	n, _ := out.Write(p)
	_, err := out.WriteString("\r\n")
	return n, err
}

// WriteLastChunk ends a chunked body.
func WriteLastChunk(out *bufio.Writer, trailer *Header) {
	_, _ = out.Write(append(trailer.Append(append(out.AvailableBuffer(), "0\r\n"...)), "\r\n"...)) // Flush reports a failure
}
