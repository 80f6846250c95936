package policy

import (
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A reading is what is left of a request's path, as one kind of server
// understands it. Servers disagree, so the router tries two kinds.
type reading struct {
	rest    string
	encoded bool // segments still hold their ;parameters and escapes
}

// splitFirst reads a path as servers that split it and then decode each
// segment. Dots are segments like any other.
func splitFirst(raw string) reading { return reading{rest: raw, encoded: true} }

// decodeFirst reads a path as servers that decode it, split it at either kind
// of slash, and resolve its dots.
func decodeFirst(raw string) reading {
	raw, _, _ = strings.Cut(raw, "#")
	var joined strings.Builder
	for segment := range strings.SplitSeq(strings.ReplaceAll(unescape(raw), `\`, "/"), "/") {
		segment, _, _ = strings.Cut(segment, ";")
		joined.WriteByte('/')
		joined.WriteString(segment)
	}
	return reading{rest: path.Clean(joined.String())}
}

// readsTwoWays reports whether splitFirst and decodeFirst may disagree on raw.
func readsTwoWays(raw string) bool {
	for i := range len(raw) {
		switch raw[i] {
		case '\\', '#':
			return true
		case '%':
			if b, ok := escapeAt(raw, i); ok && strings.IndexByte(`/\;.`, b) >= 0 {
				return true
			}
		case '.':
			if (i == 0 || raw[i-1] == '/') && (i+1 == len(raw) || strings.IndexByte("./;", raw[i+1]) >= 0) {
				return true
			}
		}
	}
	return false
}

// next takes the next segment, decoded. It is empty only at the path's end.
func (r *reading) next() (segment string) {
	for segment == "" && r.rest != "" {
		segment, r.rest, _ = strings.Cut(strings.TrimPrefix(r.rest, "/"), "/")
		if r.encoded {
			segment, _, _ = strings.Cut(segment, ";")
			segment = unescape(segment)
		}
	}
	return segment
}

// remainder takes all the segments that are left, joined by slashes.
func (r *reading) remainder() string {
	var joined strings.Builder
	for segment := r.next(); segment != ""; segment = r.next() {
		joined.WriteByte('/')
		joined.WriteString(segment)
	}
	return strings.TrimPrefix(joined.String(), "/")
}

// unescape differs from url.PathUnescape in keeping a malformed escape, so
// that one cannot hide the well-formed ones around it.
func unescape(s string) string {
	if strings.IndexByte(s, '%') < 0 {
		return s
	}
	var decoded strings.Builder
	decoded.Grow(len(s))
	for i := 0; i < len(s); i++ {
		if b, ok := escapeAt(s, i); ok {
			decoded.WriteByte(b)
			i += 2
		} else {
			decoded.WriteByte(s[i])
		}
	}
	return decoded.String()
}

func escapeAt(s string, i int) (byte, bool) {
	if s[i] != '%' || i+2 >= len(s) || !isHex(s[i+1]) || !isHex(s[i+2]) {
		return 0, false
	}
	b, _ := strconv.ParseUint(s[i+1:i+3], 16, 8)
	return byte(b), true
}

func isHex(b byte) bool { return strings.IndexByte("0123456789abcdefABCDEF", b) >= 0 }

// fold returns the one spelling that s has in any case.
func fold(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return 'A' <= r && r <= 'Z' || r >= utf8.RuneSelf }) {
		return s
	}
	return string(appendFolded(make([]byte, 0, 64), s, 2*len(s)))
}

// appendFolded appends fold(s) to dst, but gives up once dst is longer than limit.
func appendFolded(dst []byte, s string, limit int) []byte {
	for i := 0; i < len(s) && len(dst) <= limit; i++ {
		b := s[i]
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		} else if b >= utf8.RuneSelf {
			if r, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
				// Through upper case, since some servers take ſ for s and ı for i.
				dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
				i += size - 1
				continue
			}
		}
		dst = append(dst, b)
	}
	return dst
}
