package caller

import (
	"iter"
	"net/url"
	"strings"
)

// A Value is what a request says for one name, however many times it says it.
type Value struct {
	Text string
	// Ambiguous means that it said two different things. The limiter and the
	// API might then each believe another.
	Ambiguous bool
	// Respelled means that the request's own spelling of Text is another.
	Respelled bool
	seen      bool
}

// and returns the value of a request that also says text.
func (v Value) and(text string) Value {
	return Value{text, v.Ambiguous || v.seen && text != v.Text, v.Respelled, true}
}

// FromHeader reads a header's lines, each through clean.
func FromHeader(lines []string, clean func(string) string) (v Value) {
	for _, line := range lines {
		v = v.and(clean(line))
	}
	return v
}

// FromAuthorization is FromHeader for the Authorization header, whose lines it folds.
func FromAuthorization(lines []string, clean func(string) string) (v Value) {
	for _, line := range lines {
		folded := FoldAuthorization(line)
		v = v.and(clean(folded))
		v.Respelled = folded != line
	}
	return v
}

// FromQuery reads a parameter of a raw query.
func FromQuery(query, name string, clean func(string) string) (v Value) {
	for key, text := range Parameters(query) {
		if key == name {
			v = v.and(clean(text))
		}
	}
	return v
}

// Parameters yields the names and values of a raw query. Unlike url.ParseQuery, it
// does not drop a pair for a semicolon or a bad escape, which the API might accept.
func Parameters(query string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
			name, value, _ := strings.Cut(pair, "=")
			if !yield(decode(name, url.QueryUnescape), decode(value, url.QueryUnescape)) {
				return
			}
		}
	}
}

// FromCookies reads a cookie from the lines of a Cookie header, as leniently as
// an API might: with or without quotes and escapes.
func FromCookies(lines []string, name string, clean func(string) string) (v Value) {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if key, text, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				v = v.and(clean(decode(strings.Trim(text, "\" \t"), url.PathUnescape)))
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
