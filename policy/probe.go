package policy

import (
	"iter"
	"net/url"
	"strings"
)

// unnamed is a method, host label and path segment that no route spells out.
const unnamed = "\x00\x01"

// probe yields the route that wins each of the least specific requests that
// route matches: those with an unnamed value wherever it allows any.
func (r *Router) probe(route Route) iter.Seq[int] {
	methods, hosts := route.Methods, probeHosts(route.Hosts)
	if len(methods) == 0 {
		methods = []string{unnamed}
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

func probeHosts(patterns []string) (hosts []string) {
	if len(patterns) == 0 {
		return []string{unnamed}
	}
	for _, text := range patterns {
		host, _ := parseHost(text)
		if strings.HasPrefix(host, ".") {
			host = unnamed + host
		} else if strings.Contains(host, ":") {
			host = "[" + host + "]"
		}
		hosts = append(hosts, host)
	}
	return hosts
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
