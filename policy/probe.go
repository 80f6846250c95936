package policy

import (
	"iter"
	"net/url"
	"slices"
	"strings"
)

// unnamed is a method, host label and path segment that no route spells out.
const unnamed = "\x00\x01"

// probe yields the route that wins each of the least specific requests that
// route matches: those with an unnamed value wherever it allows any.
func (r *Router) probe(route Route) iter.Seq[int] {
	methods, hosts := route.Methods, slices.Clone(route.Hosts)
	if len(methods) == 0 {
		methods = []string{unnamed}
	}
	if len(hosts) == 0 {
		hosts = []string{unnamed}
	}
	for i, text := range hosts {
		if host, _ := parseHost(text); strings.Contains(host, ":") {
			hosts[i] = "[" + host + "]"
		} else {
			hosts[i] = strings.Replace(text, "*", unnamed, 1)
		}
	}
	return func(yield func(int) bool) {
		for _, p := range patternsOf(route) {
			for path := range p.probes {
				for _, host := range hosts {
					for _, method := range methods {
						if !yield(r.Match(method, host, path).Routes[0]) {
							return
						}
					}
				}
			}
		}
	}
}

// probes yields p's least specific paths: one, or for {rest...} one of every
// length up to beyond the longest pattern.
func (p pattern) probes(yield func(string) bool) {
	path := ""
	for _, s := range p {
		switch s.kind {
		case literal:
			path += "/" + url.PathEscape(s.text)
		case parameter:
			path += "/" + unnamed
		}
	}
	for length := len(p); yield(path) && p.open() && length <= maxSegments+1; length++ {
		path += "/" + unnamed
	}
}
