package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/engine"
)

// MaxLineMiB is the longest line of a log, with its ending. A longer one is skipped.
const MaxLineMiB = 1

const (
	maxLine       = MaxLineMiB << 20
	maxShown      = 5
	byteOrderMark = "\ufeff"
	gzipMagic     = "\x1f\x8b"
)

var (
	errLongLine = fmt.Errorf("longer than %d MiB", MaxLineMiB)
	errCutFile  = errors.New("the compressed log is cut short here")
)

// A request is one line of a log: what was asked, and what the API answers.
type request struct {
	engine.Request
	time           time.Time
	status         int
	responseHeader http.Header
}

// read returns the requests of a plain or gzip log, in the file's order.
func read(log io.Reader) (requests []*request, skipped skippedLines, err error) {
	lines, err := decompress(log)
	if err != nil {
		return nil, skipped, err
	}
	for number := 1; ; number++ {
		line, err := nextLine(lines)
		switch {
		case errors.Is(err, errLongLine):
			skipped.add(number, err)
			continue
		case errors.Is(err, io.ErrUnexpectedEOF):
			skipped.add(number, errCutFile)
			return requests, skipped, nil
		case err != nil && !errors.Is(err, io.EOF):
			return nil, skipped, err
		}
		if len(line) > 0 {
			if r, cause := parseJSON(line); cause != nil {
				skipped.add(number, cause)
			} else {
				requests = append(requests, r)
			}
		}
		if errors.Is(err, io.EOF) {
			return requests, skipped, nil
		}
	}
}

// decompress goes by the content, since standard input has no file name.
func decompress(log io.Reader) (*bufio.Reader, error) {
	plain := bufio.NewReaderSize(log, maxLine)
	magic, err := plain.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) != gzipMagic {
		return plain, nil
	}
	unzipped, err := gzip.NewReader(plain)
	if err != nil {
		return nil, err
	}
	return bufio.NewReaderSize(unzipped, maxLine), nil
}

// nextLine returns a trimmed line, valid until the next call. Unlike a
// bufio.Scanner, it can go on after a line that is too long.
func nextLine(lines *bufio.Reader) ([]byte, error) {
	line, err := lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		// Files joined with cat have a mark on more than the first line.
		return bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))), err
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = lines.ReadSlice('\n')
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = errLongLine
	}
	return nil, err
}

// skippedLines describes the lines that could not be read. It never holds
// their text, which may have keys in it.
type skippedLines struct {
	count int
	first []string
}

func (s *skippedLines) add(number int, cause error) {
	if s.count++; s.count <= maxShown {
		s.first = append(s.first, fmt.Sprintf("  line %d: %v\n", number, cause))
	}
}

func (s skippedLines) String() string {
	if s.count == 0 {
		return ""
	}
	text := plural(s.count, "line") + " could not be read:\n" + strings.Join(s.first, "")
	if more := s.count - len(s.first); more > 0 {
		text += fmt.Sprintf("  and %d more\n", more)
	}
	return text
}
