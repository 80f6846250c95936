package rules

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/policy"
)

// A Header gives the lines of a request's or response's header by canonical name.
type Header interface{ Values(name string) []string }

// CanonicalHeader is an http.Header that does not canonicalize names again.
type CanonicalHeader map[string][]string

// Values implements Header.
func (h CanonicalHeader) Values(name string) []string { return h[name] }

// Values returns the lines of a header, which may be nil.
func Values(h Header, name string) []string {
	if h == nil {
		return nil
	}
	return h.Values(name)
}

// First returns the first of them, or "".
func First(h Header, name string) string {
	if lines := Values(h, name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// A Request is what rules need to know of an HTTP request.
type Request struct {
	Method, Host string
	// Path and Query are as they are sent, still escaped.
	Path, Query string
	Header      Header
}

// RequestOf describes a request of net/http, whether a server's or a client's.
func RequestOf(r *http.Request) Request {
	return Request{cmp.Or(r.Method, http.MethodGet), cmp.Or(r.Host, r.URL.Host), PathOf(r), r.URL.RawQuery, CanonicalHeader(r.Header)}
}

// PathOf returns a request's path as it is sent.
func PathOf(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return cmp.Or(r.URL.EscapedPath(), "/")
}

// Read returns a request's value for p. matches are the request's, from [Rules.Match].
// The text is empty if it has none, as for every part that is not in the request itself.
func (p *Part) Read(r *Request, matches []policy.Match) (v caller.Value) {
	clean := p.cleaner()
	switch p.Source {
	case FromHeader:
		switch p.Name {
		case "Host": // servers take it out of the headers
			return caller.Value{Text: strings.ToLower(r.Host)}
		case caller.Authorization:
			return caller.FromAuthorization(Values(r.Header, p.Name), clean)
		default:
			return caller.FromHeader(Values(r.Header, p.Name), clean)
		}
	case FromQuery:
		return caller.FromQuery(r.Query, p.Name, clean)
	case FromCookie:
		return caller.FromCookies(Values(r.Header, "Cookie"), p.Name, clean)
	case FromPath:
		for i := 0; i < len(matches) && v.Text == ""; i++ {
			v.Text, v.Ambiguous = matches[i].Param(p.Name)
		}
	case FromAddress, FromNowhere, FromBody, FromApplication, FromAccount, FromClaim:
	}
	return v
}

// AsSent returns a request's own spelling of a value that Read has respelled.
func (p *Part) AsSent(r *Request) string {
	return caller.FromHeader(Values(r.Header, p.Name), p.cleaner()).Text
}

func (p *Part) cleaner() func(string) string {
	if p.IsKey {
		return caller.TrimKey
	}
	return strings.TrimSpace
}

// KeyIn returns the key under which a request is counted, given what it sends in the key's place.
func (r *Rules) KeyIn(text string) string {
	switch r.Key.Source {
	case FromApplication:
		return text
	case FromHeader:
		return caller.KeyIn(r.Key.Name, text)
	default:
		return caller.TrimKey(text)
	}
}
