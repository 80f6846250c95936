package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The bounds of a file. All but the first hold with its aliases written out.
const (
	maxFileSize = 32 << 20
	maxNodes    = 2_000_000 // names, values, lists and mappings
	maxDepth    = 32
	maxNameSize = 256
)

// Load reads and validates the policy in a YAML or JSON file. If the file can
// be opened but is not valid, the error is [Errors].
func Load(path string, options ...Option) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data, options...)
}

// Parse is [Load] for a file's contents. The filename appears in errors and,
// without its folder and extension, is the policy's default name.
func Parse(filename string, data []byte, options ...Option) (*Policy, error) {
	r := &report{file: filename, places: map[field]place{}, unread: map[field]bool{}, damaged: map[field]bool{}}
	node := r.document(data)
	if node == nil {
		return nil, r.err()
	}
	base := filepath.Base(filename)
	p := policyFields.read(r.value(root, node, node))
	if p.Name == "" {
		p.Name = strings.TrimSuffix(base, filepath.Ext(base))
	}
	if err := p.validate(r, options); err != nil {
		return nil, err
	}
	return &p, nil
}

// document returns the file's one document, or reports why it cannot.
func (r *report) document(data []byte) *yaml.Node {
	start := position{1, 1}
	if len(data) > maxFileSize {
		r.add(root, start, fmt.Sprintf("a policy file is at most %d MiB", maxFileSize>>20))
		return nil
	}
	// The parser takes 200 bytes for each value, so a crowd of them must be seen before it runs.
	if slices.ContainsFunc([]byte(",\n[{"), func(mark byte) bool { return bytes.Count(data, []byte{mark}) > maxNodes }) {
		r.add(root, start, fmt.Sprintf("a policy file has at most %d lines, and as many commas or brackets", maxNodes))
		return nil
	}
	var documents []yaml.Node
	if err := yaml.Load(data, &documents, yaml.WithAllDocuments()); err != nil {
		r.failSyntax(err, data)
		return nil
	}
	// A stray --- makes an empty document, which hides nothing.
	documents = slices.DeleteFunc(documents, func(d yaml.Node) bool { return isNull(d.Content[0]) })
	switch {
	case len(documents) == 0:
		r.add(root, start, "the file is empty; a policy needs at least one limit")
	case len(documents) > 1:
		r.add(root, positionOf(&documents[1]), "a second document starts here; a file holds one policy")
	default:
		if node := documents[0].Content[0]; new(extent).admits(node, 0, r) {
			return node
		}
	}
	return nil
}

// syntaxHints pairs words of the YAML library's messages with their usual cause.
var syntaxHints = []struct{ words, hint string }{
	{"parsing a flow", `inside [ ] or { }, quote any text that has braces, such as "/users/{id}"`},
	{"cannot start any token", "indent with spaces, not tabs, and quote text that starts with @, % or `"},
	{"mapping values are not allowed", `check the indentation, put an ordinary space after each colon, and quote text that holds ": "`},
	{"scanning an alias", "quote text that starts with *"},
	{"unknown anchor", "quote text that starts with *"},
	{"Unicode character escape", `write the character itself, not a pair of \u escapes`},
}

func (r *report) failSyntax(err error, data []byte) {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.add(root, position{1, 1}, err.Error())
		return
	}
	if fault.Stage == yaml.ReaderStage { // which counts bytes, not lines
		before := data[:min(fault.Mark.Index, len(data))]
		at := position{bytes.Count(before, []byte("\n")) + 1, len(before) - bytes.LastIndexByte(before, '\n')}
		r.add(root, at, fault.Message+"; save the file as UTF-8 text")
		return
	}
	if bytes.HasPrefix(data, []byte("```")) {
		r.add(root, position{1, 1}, "the policy is inside a Markdown code fence; remove the ``` lines")
		return
	}
	message := "not valid YAML: " + fault.Message
	if fault.ContextMsg != "" {
		message += fmt.Sprintf(" (%s at line %d)", fault.ContextMsg, fault.ContextMark.Line)
	}
	for _, h := range syntaxHints {
		if strings.Contains(message, h.words) {
			message += "; " + h.hint
			break
		}
	}
	r.add(root, position{max(fault.Mark.Line, 1), max(fault.Mark.Column, 1)}, message)
}

// An extent is the size of a document with its aliases written out.
type extent struct{ nodes, bytes int }

// admits adds n to the extent, and reports the first bound that it passes.
// The bound on depth also ends an alias that holds itself.
func (e *extent) admits(n *yaml.Node, depth int, r *report) bool {
	target := resolve(n)
	e.nodes, e.bytes = e.nodes+1, e.bytes+len(target.Value)
	switch {
	case depth > maxDepth:
		r.add(root, positionOf(n), fmt.Sprintf("nested more than %d deep", maxDepth))
	case e.nodes > maxNodes || e.bytes > maxFileSize:
		r.add(root, positionOf(n), fmt.Sprintf("with its aliases written out, the policy has over %d names and values, or over %d MiB", maxNodes, maxFileSize>>20))
	default:
		return !slices.ContainsFunc(target.Content, func(child *yaml.Node) bool { return !e.admits(child, depth+1, r) })
	}
	return false
}
