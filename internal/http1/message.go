package http1

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
)

// A Request is the head of an ordinary request.
type Request struct {
	Method, Host string
	// Target is the path and the query as they came.
	Target string
	Header Header // all but Host
	Length int64  // of the body
	Close  bool   // the client sends no further request
}

// Parse reads head, and reports whether it is ordinary. If not, r means nothing.
func (r *Request) Parse(head []byte) (ordinary bool) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	parsed := &p.request
	if !p.read(head, parsed.Read) || !parsed.IsHTTP11() {
		return false
	}
	p.keep(parsed.Method(), parsed.RequestURI())
	for name, value := range parsed.AllInOrder() { // All rewrites cookies
		p.keep(name, value)
	}
	if r.Method, r.Target, ordinary = p.finish(head, &r.Header); !ordinary {
		return false
	}
	hosts, agents := r.Header.Values("Host"), r.Header.Values("User-Agent")
	if len(hosts) != 1 || len(agents) > 1 || len(agents) == 1 && agents[0] == "" { // net/http sends one agent or none
		return false
	}
	r.Host, r.Length, r.Close = hosts[0], int64(max(parsed.ContentLength(), 0)), parsed.ConnectionClose()
	r.Header.Delete("Host")
	return r.Method != http.MethodConnect && IsOrdinaryHost(r.Host) && isOrdinaryTarget(r.Target) && r.Header.isOrdinary()
}

// IsOrdinaryHost reports whether net/http takes and sends host as it is.
func IsOrdinaryHost(host string) bool { return host != "" && hostBytes.hasAll(host) }

func isOrdinaryTarget(target string) bool {
	path, query, _ := strings.Cut(target, "?")
	if strings.Contains(path, "%") {
		if _, err := url.PathUnescape(path); err != nil {
			return false
		}
	}
	return strings.HasPrefix(path, "/") && pathBytes.hasAll(path) && !strings.Contains(query, "#")
}

// A Response is the head of a response.
type Response struct {
	Status int
	Header Header
	Length int64 // as declared, even if no body follows
	Close  bool  // the server takes no further request
}

// Parse reads head, and reports whether it is ordinary, which takes a final
// status and a Content-Length. If not, r means nothing.
func (r *Response) Parse(head []byte) (ordinary bool) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	parsed := &p.response
	// fasthttp would hide a space before a colon, and read the status 000 as 200.
	if bytes.Contains(head, []byte(" :")) || !isFinal(head) || !p.read(head, parsed.Read) {
		return false
	}
	p.keep(nil, nil)
	for name, value := range parsed.All() {
		p.keep(name, value)
	}
	_, _, ordinary = p.finish(head, &r.Header)
	r.Status, r.Length, r.Close = parsed.StatusCode(), int64(parsed.ContentLength()), parsed.ConnectionClose()
	return ordinary && r.Length >= 0 && r.Header.isOrdinary()
}

func isFinal(head []byte) bool {
	status, ok := bytes.CutPrefix(head, []byte("HTTP/1.1 "))
	return ok && len(status) > 0 && status[0] >= '2'
}

// isOrdinary reports whether h leaves the framing and the connection as they
// usually are, and net/http would add nothing to it.
func (h *Header) isOrdinary() bool {
	for name, value := range h.All() {
		switch name {
		case "Transfer-Encoding", "Trailer", "Te", "Expect", "Upgrade":
			return false
		case "Connection":
			// The length rules out the Kelvin sign, which folds to k.
			if value != "close" && (len(value) != len("keep-alive") || !strings.EqualFold(value, "keep-alive")) {
				return false
			}
		case "Pragma":
			if !h.Has("Cache-Control") {
				return false
			}
		}
	}
	return true
}
