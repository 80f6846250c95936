package gateway

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/cupo/cupo/internal/serve/http1"
)

const bufferSize = 32 << 10

var (
	buffers      = sync.Pool{New: func() any { return new(make([]byte, bufferSize)) }}
	largeBuffers = sync.Pool{New: func() any { return new(make([]byte, 4*bufferSize)) }}
	// A chunk writer has room for a full buffer and its framing.
	chunkWriters = sync.Pool{New: func() any { return &chunkWriter{bufio.NewWriterSize(nil, bufferSize+32)} }}
)

// copyBody is io.Copy through pooled buffers. To save system calls it takes a large one for a body that
// is known to be large, or is coming fast. A stream that trickles for hours holds a small one.
func copyBody(dst io.Writer, src io.Reader, length int64) (err error) {
	for last := 0; err == nil; {
		pool := &buffers
		if length > bufferSize || last >= bufferSize {
			pool = &largeBuffers
		}
		buffer := pool.Get().(*[]byte)
		last, err = copyPiece(dst, src, *buffer)
		pool.Put(buffer)
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that broke off
		return nil
	}
	return err
}

// copyPiece passes on what one read gives.
func copyPiece(dst io.Writer, src io.Reader, buffer []byte) (int, error) {
	n, err := src.Read(buffer)
	if n > 0 {
		if _, err := dst.Write(buffer[:n]); err != nil {
			return n, fmt.Errorf("passing a body on: %w", err)
		}
	}
	return n, err
}

// copyChunks sends src as a chunked body. It sends no trailers, which would be
// headers that the limiter never saw.
func copyChunks(dst io.Writer, src io.Reader) error {
	w := chunkWriters.Get().(*chunkWriter)
	w.out.Reset(dst)
	defer chunkWriters.Put(w)
	defer w.out.Reset(nil)
	if err := copyBody(w, src, http1.UnknownLength); err != nil {
		return err
	}
	http1.WriteLastChunk(w.out, new(http1.Header))
	return w.out.Flush()
}

// A chunkWriter sends each write at once, as one chunk.
type chunkWriter struct{ out *bufio.Writer }

func (w chunkWriter) Write(p []byte) (int, error) {
	n, _ := http1.WriteChunk(w.out, p) // Flush repeats its error
	return n, w.out.Flush()
}
