package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const maxSegments = 64

// A pattern is a route's path, such as /users/{id}/files/{rest...}.
type pattern []segment

type segment struct {
	kind segmentKind
	text string // a decoded literal, or a parameter's name
}

type segmentKind uint8

const (
	literal   segmentKind = iota
	parameter             // {id}
	remainder             // {rest...}
)

func parsePattern(text string) (pattern, error) {
	if !strings.HasPrefix(text, "/") {
		return nil, fmt.Errorf("path %q must start with /", text)
	}
	var p pattern
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' }) {
		s, err := parseSegment(part)
		switch {
		case err != nil:
			return nil, err
		case p.open():
			return nil, fmt.Errorf("{%s...} must end the path", p[len(p)-1].text)
		case s.kind != literal && p.index(s.text) >= 0:
			return nil, fmt.Errorf("parameter %q is repeated", s.text)
		case len(p) == maxSegments:
			return nil, fmt.Errorf("a path has at most %d segments", maxSegments)
		}
		p = append(p, s)
	}
	return p, nil
}

// parseSegment refuses the syntax of other routers, which taken literally
// would leave the route's requests unlimited.
func parseSegment(text string) (segment, error) {
	if name, ok := between(text, "{", "...}"); ok && isName(name) {
		return segment{remainder, name}, nil
	}
	if name, ok := between(text, "{", "}"); ok && isName(name) {
		return segment{parameter, name}, nil
	}
	var err error
	switch decoded := unescape(text); {
	case strings.Contains(text, "*"):
		err = errors.New("* is no wildcard here: write {id} for one segment, or {rest...} for the remainder")
	case strings.ContainsAny(text[:1], ":<[") && isName(strings.Trim(text, ":<>[]")):
		err = fmt.Errorf("write the parameter %s as {%s}", text, strings.Trim(text, ":<>[]"))
	case text[0] == ':' || strings.ContainsAny(text, "{}<>[]|^"):
		err = fmt.Errorf("%q is neither plain text nor a parameter, which is a whole segment such as {id} or {rest...}", text)
	case strings.ContainsAny(text, "?#;"):
		err = errors.New("a path is matched without its ?query, #fragment and ;parameters")
	case strings.ContainsFunc(text, unicode.IsSpace):
		err = errors.New("a path has no spaces: write one as %20, and several paths as a list")
	case decoded == "." || decoded == ".." || strings.Contains(text, `\`):
		err = errors.New(`write the path without \ and without . or .. segments`)
	default:
		return segment{literal, decoded}, nil
	}
	return segment{}, err
}

func between(text, prefix, suffix string) (string, bool) {
	text, starts := strings.CutPrefix(text, prefix)
	text, ends := strings.CutSuffix(text, suffix)
	return text, starts && ends
}

// open reports whether p ends in {rest...}.
func (p pattern) open() bool { return len(p) > 0 && p[len(p)-1].kind == remainder }

// index returns the place of the named parameter, or -1.
func (p pattern) index(name string) int {
	return slices.IndexFunc(p, func(s segment) bool { return s.kind != literal && s.text == name })
}

// sameCase reports whether a path that matches p also spells it as p does.
func (p pattern) sameCase(path reading) bool {
	for _, s := range p {
		if text := path.next(); s.kind == literal && text != s.text {
			return false
		}
	}
	return true
}

// value returns what a path that matches p gives the named parameter.
func (p pattern) value(name string, path reading) (string, bool) {
	i := p.index(name)
	if i < 0 {
		return "", false
	}
	for range i {
		path.next()
	}
	if p[i].kind == remainder {
		return fold(path.remainder()), true
	}
	return fold(path.next()), true
}
