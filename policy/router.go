package policy

import (
	"slices"
	"strings"
)

// A Router finds the first route that a request matches, at a cost that does
// not follow the number of routes. It is safe for concurrent use.
type Router struct {
	anyHost *node
	byHost  map[string]*node // indexed as parseHost spells them
	longest int              // bytes in the longest literal
}

// A node of the trie stands for the patterns that start in the same way.
type node struct {
	literals  map[string]*node // indexed by folded text
	parameter *node
	// The patterns that end here, without and with {rest...}, in route order.
	closed, open []*ending
}

// An ending is one path of one route.
type ending struct {
	route   int
	methods []string
	pattern pattern
	exempt  bool
}

// NewRouter returns the router of routes. A path or host that
// [Policy.Validate] would refuse matches nothing.
func NewRouter(routes []Route) *Router {
	r := &Router{byHost: map[string]*node{}}
	for i, route := range routes {
		roots := r.rootsFor(route.Hosts)
		for _, p := range patternsOf(route) {
			end := &ending{route: i, methods: route.Methods, pattern: p, exempt: route.Exempt}
			for _, root := range roots {
				r.insert(root, end)
			}
		}
	}
	return r
}

func patternsOf(route Route) (patterns []pattern) {
	if len(route.Paths) == 0 {
		return []pattern{{{kind: remainder}}}
	}
	for _, text := range route.Paths {
		if p, err := parsePattern(text); err == nil {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

func (r *Router) rootsFor(hosts []string) (roots []*node) {
	if len(hosts) == 0 {
		return []*node{ensure(&r.anyHost)}
	}
	for _, text := range hosts {
		if host, err := parseHost(text); err == nil {
			roots = append(roots, ensureIn(&r.byHost, host))
		}
	}
	return roots
}

func (r *Router) insert(n *node, end *ending) {
	for _, s := range end.pattern {
		switch s.kind {
		case literal:
			text := fold(s.text)
			r.longest = max(r.longest, len(text))
			n = ensureIn(&n.literals, text)
		case parameter:
			n = ensure(&n.parameter)
		case remainder:
			n.open = append(n.open, end)
			return
		}
	}
	n.closed = append(n.closed, end)
}

func ensure(n **node) *node {
	if *n == nil {
		*n = new(node)
	}
	return *n
}

func ensureIn(nodes *map[string]*node, key string) *node {
	if *nodes == nil {
		*nodes = map[string]*node{}
	}
	n := (*nodes)[key]
	(*nodes)[key] = ensure(&n)
	return n
}

// A Match is the routes that a request meets.
type Match struct {
	// Routes holds the index of the first matching route, or -1, for each
	// reading of the path: split and then decoded, with dots kept; and decoded,
	// then split, with dots resolved. For most paths they are the same.
	Routes [2]int

	path    string
	endings [2]*ending // the second is nil if the path reads only one way
}

// Match routes a request. The path is as it was sent, still percent-encoded,
// without the query. The host may have a port.
func (r *Router) Match(method, host, path string) Match {
	m := Match{Routes: [2]int{-1, -1}, path: path}
	if r.anyHost == nil && len(r.byHost) == 0 {
		return m
	}
	roots := r.appendRoots(make([]*node, 0, 4), host)
	m.endings[0] = r.walk(roots, method, splitFirst(path))
	m.Routes = [2]int{m.endings[0].index(), m.endings[0].index()}
	if readsTwoWays(path) {
		m.endings[1] = r.walk(roots, method, decodeFirst(path))
		m.Routes[1] = m.endings[1].index()
	}
	return m
}

// Param returns the decoded, case-folded value of a path parameter, or "" if
// neither reading has it. It is ambiguous if they give it different values.
func (m Match) Param(name string) (value string, ambiguous bool) {
	var found bool
	if end := m.endings[0]; end != nil {
		value, found = end.pattern.value(name, splitFirst(m.path))
	}
	if end := m.endings[1]; end != nil {
		if other, ok := end.pattern.value(name, decodeFirst(m.path)); ok {
			return other, found && other != value
		}
	}
	return value, false
}

// appendRoots appends the tries whose routes cover host.
func (r *Router) appendRoots(roots []*node, host string) []*node {
	roots = appendNode(roots, r.anyHost)
	if len(r.byHost) == 0 {
		return roots
	}
	name := appendFolded(make([]byte, 0, maxHost+1), bareHost(host), maxHost)
	for i, b := range name {
		if i == 0 || b == '.' {
			roots = appendNode(roots, r.byHost[string(name[i:])])
		}
	}
	return roots
}

// walk follows every branch that fits at once, so it reads each segment once
// and stops at the trie's depth, however long the path is.
func (r *Router) walk(roots []*node, method string, path reading) (best *ending) {
	level, below := append(make([]*node, 0, 8), roots...), make([]*node, 0, 8)
	text := make([]byte, 0, 128)
	for rest := path; len(level) > 0; level, below = below, level[:0] {
		segment := rest.next()
		text = appendFolded(text[:0], segment, r.longest)
		for _, n := range level {
			best = earliest(best, n.open, method, path)
			if segment == "" {
				best = earliest(best, n.closed, method, path)
			} else {
				below = appendNode(appendNode(below, n.literals[string(text)]), n.parameter)
			}
		}
	}
	return best
}

func appendNode(nodes []*node, n *node) []*node {
	if n == nil {
		return nodes
	}
	return append(nodes, n)
}

// earliest returns the first of endings that accepts the request, unless best comes before it.
func earliest(best *ending, endings []*ending, method string, path reading) *ending {
	for _, end := range endings {
		if best != nil && best.route <= end.route {
			break
		}
		if end.allows(method) && (!end.exempt || end.pattern.sameCase(path)) {
			return end
		}
	}
	return best
}

func (e *ending) allows(method string) bool {
	return len(e.methods) == 0 || slices.ContainsFunc(e.methods, func(m string) bool {
		return strings.EqualFold(m, method) || strings.EqualFold(method, "HEAD") && strings.EqualFold(m, "GET")
	})
}

func (e *ending) index() int {
	if e == nil {
		return -1
	}
	return e.route
}
