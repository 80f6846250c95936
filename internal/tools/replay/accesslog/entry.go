package accesslog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Outside these years, a time plus the longest window overflows Unix nanoseconds.
const firstYear, lastYear = 1970, 2200

var (
	errYear   = fmt.Errorf("time is not in the years %d to %d", firstYear, lastYear)
	errStatus = errors.New("status is not from 100 to 599")
	errMethod = errors.New("method is not a word such as GET")
	errTarget = errors.New("path neither starts with / nor is a URL")
	// errNoRequest marks a connection that sent nothing, or nothing like HTTP.
	errNoRequest = errors.New("no request")

	endOfTime = time.Date(lastYear+1, 1, 1, 0, 0, 0, 0, time.UTC)
)

// An Entry is one line of a log: what was asked, and what the API answered.
type Entry struct {
	// Time is when the request began, as nearly as the log tells, in Unix nanoseconds.
	Time         int64
	Client       netip.Addr
	Method, Host string
	// Path and Query are as they came, still escaped.
	Path, Query       string
	Status            int
	Request, Response Header
	// Account is a JSON object or an id, if the line has one.
	Account string
	// KeyID is how cupo names the key, in a log that has no keys. Plan is the caller's.
	KeyID, Plan string
}

// Wanted lists, by canonical name, the headers that entries keep.
type Wanted struct{ Request, Response []string }

// NewEntry returns an empty entry with room for the wanted headers.
func (w Wanted) NewEntry() *Entry {
	return &Entry{Request: newHeader(w.Request), Response: newHeader(w.Response)}
}

// A Header holds the lines of the wanted headers.
type Header struct {
	names []string
	lines [][]string
}

func newHeader(names []string) Header { return Header{names, make([][]string, len(names))} }

// Values returns the lines of the header with this canonical name.
func (h *Header) Values(name string) []string {
	if i := slices.Index(h.names, name); i >= 0 {
		return h.lines[i]
	}
	return nil
}

func (h *Header) reset() {
	for i := range h.lines {
		h.lines[i] = h.lines[i][:0]
	}
}

func (e *Entry) setTime(t time.Time) error {
	if t.Unix() < 0 || !t.Before(endOfTime) {
		return errYear
	}
	e.Time = t.UnixNano()
	return nil
}

func (e *Entry) setStatus(status int) error {
	if e.Status = status; status < 100 || status > 599 {
		return errStatus
	}
	return nil
}

// setRequestLine takes a line like "GET /fields HTTP/1.1".
func (e *Entry) setRequestLine(line string) error {
	method, target, _ := strings.Cut(line, " ")
	target, _, _ = strings.CutLast(target, " HTTP/")
	if e.setMethod(method) != nil || e.setTarget(target) != nil {
		return errNoRequest
	}
	return nil
}

func (e *Entry) setMethod(method string) error {
	unlikeMethod := func(r rune) bool { return (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && r != '-' && r != '_' }
	if method == "" || method == "-" || strings.ContainsFunc(method, unlikeMethod) {
		return errMethod
	}
	e.Method = strings.ToUpper(method)
	return nil
}

// setTarget takes the target of a request line, which may be a whole URL.
func (e *Entry) setTarget(target string) error {
	if strings.HasPrefix(target, "/") || target == "*" {
		e.Path, e.Query, _ = strings.Cut(target, "?")
		return nil
	}
	scheme, rest, _ := strings.Cut(target, "://")
	rest, e.Query, _ = strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	if host == "" || !isLabels(scheme) {
		return errTarget
	}
	e.Host, e.Path = host[strings.LastIndexByte(host, '@')+1:], cmp.Or(rest[len(host):], "/")
	return nil
}

// Pack appends all of e but its Time to b, compactly.
func (e *Entry) Pack(b []byte) []byte {
	address := e.Client.As16()
	b = binary.AppendUvarint(append(b, address[:]...), uint64(e.Status))
	b = packStrings(b, e.Method, e.Host, e.Path, e.Query, e.KeyID, e.Plan, e.Account)
	for _, h := range [...]*Header{&e.Request, &e.Response} {
		for _, lines := range h.lines {
			b = packStrings(binary.AppendUvarint(b, uint64(len(lines))), lines...)
		}
	}
	return b
}

func packStrings(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

// Unpack is the inverse of Pack, for an entry that wants the same headers.
func (e *Entry) Unpack(b []byte) {
	e.Client = netip.AddrFrom16([16]byte(b)).Unmap()
	u := unpacker{bytes: b, text: string(b), at: 16}
	e.Status = u.number()
	e.Method, e.Host, e.Path, e.Query = u.string(), u.string(), u.string(), u.string()
	e.KeyID, e.Plan, e.Account = u.string(), u.string(), u.string()
	for _, h := range [...]*Header{&e.Request, &e.Response} {
		h.reset()
		for i := range h.lines {
			for range u.number() {
				h.lines[i] = append(h.lines[i], u.string())
			}
		}
	}
}

type unpacker struct {
	bytes []byte
	text  string // the same, so that all the strings share one allocation
	at    int
}

func (u *unpacker) number() int {
	n, size := binary.Uvarint(u.bytes[u.at:])
	u.at += size
	return int(n)
}

func (u *unpacker) string() string {
	size := u.number()
	u.at += size
	return u.text[u.at-size : u.at]
}
