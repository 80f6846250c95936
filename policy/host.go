package policy

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

const maxHost = 253 // bytes in a DNS name

var hostPattern = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*\.?$`)

// parseHost returns the form in which a route's host is looked up: in lower
// case, and as ".example.com" for *.example.com.
func parseHost(text string) (string, error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil && addr.Zone() == "" {
		return addr.String(), nil
	}
	if len(text) > maxHost || !hostPattern.MatchString(text) {
		return "", fmt.Errorf("%q is not a host such as api.example.com or *.example.com, in ASCII and without scheme, port or path", text)
	}
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(text, "*"), ".")), nil
}

// bareHost drops a Host header's port, brackets and trailing dots.
func bareHost(host string) string {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		inner, _, _ = strings.Cut(inner, "]")
		if addr, err := netip.ParseAddr(inner); err == nil {
			return addr.String()
		}
		return inner
	}
	host, _, _ = strings.Cut(host, ":")
	host = strings.TrimRight(host, ".")
	// Of an overlong name only the end can match, and then only a wildcard.
	return host[max(0, len(host)-maxHost-1):]
}
