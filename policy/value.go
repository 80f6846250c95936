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
	reuse  reuse
}

// A reuse says whether a node, or one that holds it, is read more than once.
type reuse uint8

const (
	single   reuse = iota
	anchored       // an alias may lead here later
	aliased        // an alias has led here
)

func reuseOf(n *yaml.Node) reuse {
	switch {
	case n.Kind == yaml.AliasNode:
		return aliased
	case n.Anchor != "":
		return anchored
	default:
		return single
	}
}

// part returns a value in v, and notes its place for faults that are found later.
func (v value) part(at field, name, node *yaml.Node) value {
	p := value{v.report, at, resolve(node), max(v.reuse, reuseOf(node))}
	node = p.node
	where := place{positionOf(name), positionOf(node)}
	if node.Kind != yaml.ScalarNode || isNull(node) {
		where.value = where.name
	}
	v.report.places[at.hash()] = where
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags, node.Tag) {
		p.fail("the tag %s has no meaning here; write the value itself", node.Tag)
	}
	return p
}

// takeContent returns the nodes in v, which can be read only once. The tree lets
// go of them, so that it shrinks while the policy grows.
func (v value) takeContent() []*yaml.Node {
	content := v.node.Content
	if v.reuse != single {
		return slices.Clone(content)
	}
	v.node.Content = nil
	return content
}

var coreTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map"}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func positionOf(n *yaml.Node) position { return positionAt(n.Line, n.Column) }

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
	if isNull(v.node) {
		return nil
	}
	items := []*yaml.Node{v.node}
	if v.node.Kind == yaml.SequenceNode {
		items = v.takeContent()
	}
	for i, node := range items {
		items[i] = nil
		item := v.part(v.at.item(i), node, node)
		if isNull(item.node) {
			item.fail("is empty")
		}
		list = append(list, read(item))
		v.forget(item)
	}
	return list
}

// mapOf reads a mapping whose names are the author's own.
func mapOf[T any](v value, read func(value) T) map[string]T {
	var m map[string]T
	for name, member := range v.members {
		if m == nil {
			m = map[string]T{}
		}
		m[name] = read(member)
		v.forget(member)
	}
	return m
}

// forget drops the place of a scalar in a collection that an alias repeats, as a
// short file can repeat very many. Its faults are then shown at the collection.
func (v value) forget(part value) {
	if v.reuse == aliased && part.node.Kind == yaml.ScalarNode {
		delete(v.report.places, part.at.hash())
	}
}

// members yields a mapping's values by name, in the file's order.
func (v value) members(yield func(string, value) bool) {
	entries := v.entries()
	for i, e := range entries {
		entries[i] = entry{}
		if !yield(e.name, v.member(e)) {
			return
		}
	}
}

func (v value) member(e entry) value {
	v.reuse = e.reuse
	return v.part(v.at.child(e.name), e.key, e.node)
}

// An entry is a name in a mapping, and its value.
type entry struct {
	name      string
	key, node *yaml.Node
	reuse     reuse // of the mapping that gives it, which may be a merged one
}

// entries returns a mapping's own entries, and those that it merges with <<.
func (v value) entries() []entry {
	if v.node.Kind != yaml.MappingNode {
		if !isNull(v.node) {
			v.fail(`must be a mapping of "name: value" lines, not %s`, v.kind())
		}
		return nil
	}
	own, taken := v.ownEntries()
	if taken["<<"] == nil {
		return own
	}
	var all []entry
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
	content := v.takeContent()
	own, keys = make([]entry, 0, len(content)/2), make(map[string]*yaml.Node, len(content)/2)
	for pair := range slices.Chunk(content, 2) {
		switch key := resolve(pair[0]); {
		case key.Kind != yaml.ScalarNode:
			v.failPart(pair[0], "a name must be plain text; quote text that starts with { or [")
		case len(key.Value) > maxNameSize:
			v.failPart(pair[0], fmt.Sprintf("a name is at most %d bytes", maxNameSize))
		case keys[key.Value] != nil:
			v.report.add(v.at.child(key.Value), positionOf(pair[0]), fmt.Sprintf("is repeated; the first is on line %d", keys[key.Value].Line))
		default:
			keys[key.Value] = pair[0]
			own = append(own, entry{key.Value, pair[0], pair[1], v.reuse})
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
			entries = append(entries, value{v.report, v.at, source, aliased}.entries()...)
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
