package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A value is a node of the file, and the field that it gives. Its methods read
// it as one type or another; on a fault they report it and return a zero.
type value struct {
	report *report
	at     field
	node   *yaml.Node
}

// value notes where the file gives a field, for faults that are found later.
func (r *report) value(at field, name, node *yaml.Node) value {
	v := value{r, at, resolve(node)}
	where := place{positionOf(name), positionOf(v.node)}
	if v.node.Kind != yaml.ScalarNode || isNull(v.node) {
		where.value = where.name
	}
	r.places[at] = where
	if tag := v.node.Tag; v.node.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags, tag) {
		v.fail("the tag %s has no meaning here; write the value itself", tag)
	}
	return v
}

var coreTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map"}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func positionOf(n *yaml.Node) position { return position{n.Line, n.Column} }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// fail reports that v cannot be read, unless that is known already.
func (v value) fail(format string, args ...any) {
	v.report.fail(v.at, format, args...)
	v.report.unread[v.at] = true
	v.damage()
}

// failPart reports a fault in one of v's entries, leaving the others readable.
func (v value) failPart(at *yaml.Node, message string) {
	v.report.add(v.at, positionOf(at), message)
	v.damage()
}

func (v value) damage() {
	for f := range v.at.upward {
		v.report.damaged[f] = true
	}
}

// listOf reads a list, taking a lone item as a list of one. An item at fault
// keeps its place, so that the fields of later ones are named rightly.
func listOf[T any](v value, read func(value) T) (list []T) {
	items := v.node.Content
	switch {
	case isNull(v.node):
		return nil
	case v.node.Kind != yaml.SequenceNode:
		items = []*yaml.Node{v.node}
	}
	for i, node := range items {
		item := v.report.value(v.at.item(i), node, node)
		if isNull(item.node) {
			item.fail("is empty")
		}
		list = append(list, read(item))
	}
	return list
}

// mapOf reads a mapping whose names are the author's own.
func mapOf[T any](v value, read func(value) T) map[string]T {
	var m map[string]T
	for name, member := range v.members {
		if m == nil {
			m = make(map[string]T, len(v.node.Content)/2)
		}
		m[name] = read(member)
	}
	return m
}

// members yields a mapping's values by name, in the file's order.
func (v value) members(yield func(string, value) bool) {
	for _, e := range v.entries() {
		if !yield(e.name, v.member(e)) {
			return
		}
	}
}

func (v value) member(e entry) value { return v.report.value(v.at.child(e.name), e.key, e.node) }

// An entry is a name in a mapping, and its value.
type entry struct {
	name      string
	key, node *yaml.Node
}

// entries returns a mapping's own entries, and those that it merges with <<.
func (v value) entries() []entry {
	if v.node.Kind != yaml.MappingNode {
		if !isNull(v.node) {
			v.fail(`must be a mapping of "name: value" lines, not %s`, v.kind())
		}
		return nil
	}
	var all []entry
	own, taken := v.ownEntries()
	for _, e := range own {
		if e.key.ShortTag() != "!!merge" {
			all = append(all, e)
			continue
		}
		for _, merged := range v.merged(e) {
			if taken[merged.name] == nil {
				taken[merged.name] = merged.key
				all = append(all, merged)
			}
		}
	}
	return all
}

func (v value) ownEntries() (own []entry, keys map[string]*yaml.Node) {
	keys = make(map[string]*yaml.Node, len(v.node.Content)/2)
	for pair := range slices.Chunk(v.node.Content, 2) {
		switch key := resolve(pair[0]); {
		case key.Kind != yaml.ScalarNode:
			v.failPart(pair[0], "a name must be plain text; quote text that starts with { or [")
		case len(key.Value) > maxNameSize:
			v.failPart(pair[0], fmt.Sprintf("a name is at most %d bytes", maxNameSize))
		case keys[key.Value] != nil:
			v.report.add(v.at.child(key.Value), positionOf(pair[0]), fmt.Sprintf("is repeated; the first is on line %d", keys[key.Value].Line))
		default:
			keys[key.Value] = pair[0]
			own = append(own, entry{key.Value, pair[0], pair[1]})
		}
	}
	return own, keys
}

func (v value) merged(merge entry) (entries []entry) {
	sources := []*yaml.Node{merge.node}
	if list := resolve(merge.node); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	for _, source := range sources {
		if source = resolve(source); source.Kind == yaml.MappingNode {
			entries = append(entries, value{v.report, v.at, source}.entries()...)
		} else {
			v.failPart(merge.key, "<< merges a mapping, or a list of mappings")
		}
	}
	return entries
}

// kind describes v without repeating it, since a misplaced value may be a key.
func (v value) kind() string {
	switch v.node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

// A fields table says how each field of a mapping is read into a T.
type fields[T any] map[string]struct {
	read        func(*T, value)
	form        form // what read and the checker accept, for the schema
	description string
}

func (table fields[T]) read(v value) (t T) {
	entries := v.entries()
	for _, e := range entries {
		if table[e.name].read == nil {
			// Text such as quota:60, with no space, is one name in a { } mapping.
			typed, _, joined := strings.Cut(e.name, ":")
			if joined && table[typed].read != nil {
				v.failPart(e.key, fmt.Sprintf("%s: needs a space before its value", typed))
				continue
			}
			v.failPart(e.key, v.report.unknown("field", e.name, maps.Keys(table)))
			// Reading it as the field meant finds its value's faults too, and
			// keeps that field from being reported as missing.
			e.name = v.report.meant(e.name, maps.Keys(table))
			if e.name == "" || slices.ContainsFunc(entries, func(other entry) bool { return other.name == e.name }) {
				continue
			}
		}
		table[e.name].read(&t, v.member(e))
	}
	return t
}
