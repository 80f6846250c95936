package decide

import (
	"net/textproto"
	"slices"

	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/policy"
)

// needs is what one policy asks of a call's headers.
type needs struct {
	policy  *policy.Policy
	details []string // each must be there once
	address string   // must be there, if it is set
	aliases []alias  // none may be there
}

// An alias is another spelling of a header that tells callers apart. Many
// servers turn both X-Key and X_Key into HTTP_X_KEY.
type alias struct{ spelling, of string }

func (s *Service) currentNeeds() *needs {
	p, n := s.engine.Policy(), s.needs.Load()
	if n != nil && n.policy == p {
		return n
	}
	n = &needs{policy: p, details: []string{forwardedMethod, forwardedURI}}
	counted := s.engine.RequestHeaders()
	if slices.Contains(counted, "Host") || slices.ContainsFunc(p.Routes, func(r policy.Route) bool { return len(r.Hosts) > 0 }) {
		n.details = append(n.details, forwardedHost)
	}
	if slices.ContainsFunc(p.Limits, func(l policy.Limit) bool {
		return slices.Contains(l.Per, policy.PerIP) || len(l.Per) == 0 && !p.Key.Present()
	}) {
		n.address = s.network.HeaderName()
	}
	for _, name := range counted {
		for _, spelling := range spellings(name) {
			if !slices.Contains(counted, spelling) {
				n.aliases = append(n.aliases, alias{spelling, name})
			}
		}
	}
	s.needs.Store(n)
	return n
}

// spellings returns name with every mix of hyphens and underscores, in canonical form.
func spellings(name string) []string {
	const most = 1 << 10 // all those of a name of eleven words
	all := []string{name}
	for i, c := range name {
		if (c == '-' || c == '_') && len(all) < most {
			for _, known := range all {
				all = append(all, textproto.CanonicalMIMEHeaderKey(known[:i]+string('-'+'_'-c)+known[i+1:]))
			}
		}
	}
	return all
}

// missing returns a header without which the policy cannot be enforced, if any.
func (n *needs) missing(h engine.Header) string {
	for _, name := range n.details {
		if only(h, name) == "" {
			return name
		}
	}
	if n.address != "" && len(h.Values(n.address)) == 0 {
		return n.address
	}
	return ""
}

// misspelt returns a header that h has under an alias, if any.
func (n *needs) misspelt(h engine.Header) string {
	for _, a := range n.aliases {
		if len(h.Values(a.spelling)) > 0 {
			return a.of
		}
	}
	return ""
}
