package gateway

import (
	"cmp"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// isForwardable reports whether r's target is one that the limiter and the API
// read alike. Servers disagree on whether a path ends at a '#' or a space.
func isForwardable(r *http.Request) bool {
	return r.Method != http.MethodConnect && r.URL.Opaque == "" && r.URL.Path != "*" &&
		!strings.ContainsAny(r.RequestURI, "# ")
}

// rewrite makes the API's request out of the client's.
func (g *gateway) rewrite(p *httputil.ProxyRequest) {
	in, out := p.In, p.Out
	out.Host = cmp.Or(g.host(in.Host), g.Upstream.Host)
	out.URL = target(g.Upstream, out.Host, in.URL)
	out.Trailer = nil // they would carry headers that the limiter never saw

	// The proxy has removed most forwarding headers, and all that the client
	// named in Connection.
	from := g.senderOf(in)
	for name, values := range in.Header {
		if from.withholds(name) {
			delete(out.Header, name)
		} else if from.insistsOn(name) {
			out.Header[name] = values
		}
	}
	from.describe(out.Header)

	// Any other tunnel, such as h2c, would carry requests past the limiter.
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

// host returns the Host header for the API, or "" for the upstream's own name.
func (g *gateway) host(clients string) string {
	if g.UpstreamHost != "" || g.Upstream.Scheme == "https" {
		return g.UpstreamHost
	}
	return clients
}

// target returns a URL at origin that net/http sends with the very bytes of the
// path and query that in was parsed from.
func target(origin *url.URL, host string, in *url.URL) *url.URL {
	out := &url.URL{
		Scheme: origin.Scheme, Host: origin.Host,
		Path: in.Path, RawPath: in.RawPath,
		RawQuery: in.RawQuery, ForceQuery: in.ForceQuery,
	}
	switch {
	case in.RawPath == "" || in.RawPath == in.EscapedPath():
	case strings.HasPrefix(in.RawPath, "//"):
		out.Opaque = "//" + host + in.RawPath // else its first segment is taken for a host
	default:
		out.Opaque = in.RawPath
	}
	return out
}
