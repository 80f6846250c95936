package caller

import (
	"net/url"
	"strings"
)

// A Value is what a request says for one name, however many times it says it.
type Value struct {
	Text string
	// Ambiguous means that it said two different things. The limiter and the
	// API might then each believe another.
	Ambiguous bool
	seen      bool
}

func (v *Value) add(text string, clean func(string) string) {
	text = clean(text)
	v.Ambiguous = v.Ambiguous || v.seen && text != v.Text
	v.Text, v.seen = text, true
}

// FromHeader reads a header's lines, each through clean.
func FromHeader(lines []string, clean func(string) string) (v Value) {
	for _, line := range lines {
		v.add(line, clean)
	}
	return v
}

// FromQuery reads a parameter of a raw query. Unlike url.ParseQuery, it does not
// drop a pair for a semicolon or a bad escape, which the API might accept.
func FromQuery(query, name string, clean func(string) string) (v Value) {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		if key, text, _ := strings.Cut(pair, "="); decode(key, url.QueryUnescape) == name {
			v.add(decode(text, url.QueryUnescape), clean)
		}
	}
	return v
}

// FromCookies reads a cookie from the lines of a Cookie header, as leniently as
// an API might: with or without quotes and escapes.
func FromCookies(lines []string, name string, clean func(string) string) (v Value) {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if key, text, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				v.add(decode(strings.Trim(text, "\" \t"), url.PathUnescape), clean)
			}
		}
	}
	return v
}

func decode(text string, unescape func(string) (string, error)) string {
	if decoded, err := unescape(text); err == nil {
		return decoded
	}
	return text
}
