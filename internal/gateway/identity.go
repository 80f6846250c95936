package gateway

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/cupo/cupo/internal/caller"
)

const forwardedPrefix = "X-Forwarded-"

// isForwarding reports whether name is a header in which a proxy describes its client.
func (g *gateway) isForwarding(name string) bool {
	if len(name) > len(forwardedPrefix) && sameToCGI(name[:len(forwardedPrefix)], forwardedPrefix) {
		return true
	}
	return name == "Forwarded" || sameToCGI(name, "X-Real-Ip") || sameToCGI(name, g.Network.HeaderName())
}

// sameToCGI reports whether two header names are one to the many servers that
// turn both X-Key and X_Key into HTTP_X_KEY.
func sameToCGI(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

// peerOf returns the address that r came from, and whether it is a trusted proxy.
func (g *gateway) peerOf(r *http.Request) (peer netip.Addr, trusted bool) {
	peer, _ = caller.ParseAddr(r.RemoteAddr)
	return peer, g.Network.Trusts(peer)
}

// dropForged removes the headers that neither the limiter nor the API may see:
// an untrusted peer's forwarding headers, and other spellings of the headers
// that name a caller. The client-address header stays for now, because the
// engine ignores it by itself and tells the operator that it did.
func (g *gateway) dropForged(r *http.Request) {
	_, trusted := g.peerOf(r)
	counted := g.Engine.RequestHeaders()
	for name := range r.Header {
		var forged bool
		switch {
		case name == g.Network.HeaderName():
		case g.isForwarding(name):
			forged = !trusted || strings.Contains(name, "_") || sameToCGI(name, g.Network.HeaderName())
		case !slices.Contains(counted, name):
			forged = slices.ContainsFunc(counted, func(c string) bool { return sameToCGI(c, name) })
		}
		if forged {
			delete(r.Header, name)
		}
	}
}

// setIdentity tells the API who is calling, as the limiter understood it.
func (g *gateway) setIdentity(in *http.Request, out http.Header) {
	// The proxy has removed most forwarding headers, and all that the client
	// named in Connection.
	counted := g.Engine.RequestHeaders()
	for name, values := range in.Header {
		if g.isForwarding(name) || slices.Contains(counted, name) {
			out[name] = values
		}
	}
	peer, trusted := g.peerOf(in)
	if !trusted {
		delete(out, g.Network.HeaderName())
	}

	appendHop(out, caller.ForwardedFor, peer.String())
	if _, present := out["Forwarded"]; present {
		appendHop(out, "Forwarded", forwardedElement(peer))
	}
	setIfAbsent(out, "X-Forwarded-Host", in.Host)
	if in.TLS != nil {
		setIfAbsent(out, "X-Forwarded-Proto", "https")
	} else {
		setIfAbsent(out, "X-Forwarded-Proto", "http")
	}
}

// appendHop leaves a single line, since many servers read only the first.
func appendHop(header http.Header, name, hop string) {
	if earlier := header[name]; len(earlier) > 0 {
		hop = strings.Join(earlier, ", ") + ", " + hop
	}
	header[name] = []string{hop}
}

func setIfAbsent(header http.Header, name, value string) {
	if _, present := header[name]; !present {
		header[name] = []string{value}
	}
}

// forwardedElement names peer as RFC 7239 does.
func forwardedElement(peer netip.Addr) string {
	if peer.Is6() {
		return `for="[` + peer.String() + `]"`
	}
	return "for=" + peer.String()
}
