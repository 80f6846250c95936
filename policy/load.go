package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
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
	if len(data) >= largeFile {
		defer collectOften()()
	}
	return parse(filename, data, options)
}

// parse is apart so that its tree and its report are garbage by the last collection.
func parse(filename string, data []byte, options []Option) (_ *Policy, err error) {
	r := &report{file: filename, places: map[fieldHash]place{}, unread: map[field]bool{}, damaged: map[field]bool{}}
	defer r.catchOverflow(&err)
	node := r.document(data)
	if node == nil {
		return nil, r.err()
	}
	base := filepath.Base(filename)
	p := policyFields.read(value{report: r}.part(root, node, node))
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
	if len(data) > maxFileSize {
		r.add(root, position{1, 1}, fmt.Sprintf("a policy file is at most %d MiB", maxFileSize>>20))
		return nil
	}
	if data = r.markStart(data); !r.fitsParser(data) {
		return nil
	}
	documents, err := firstDocuments(data, 2)
	switch {
	case err != nil:
		r.failSyntax(err, data)
	case len(documents) == 0:
		r.add(root, position{1, 1}, "the file is empty; a policy needs at least one limit")
	case len(documents) > 1:
		r.add(root, positionOf(documents[1]), "a second document starts here; a file holds one policy")
	default:
		if node := documents[0].Content[0]; newExtent(len(data)).admits(node, 0, r) {
			return node
		}
	}
	return nil
}

// firstDocuments parses up to n documents. A stray --- makes an empty one, which
// hides nothing and is left out.
func firstDocuments(data []byte, n int) (documents []*yaml.Node, err error) {
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	for err == nil && len(documents) < n {
		document := new(yaml.Node)
		if err = loader.Load(document); err == nil && !isNull(document.Content[0]) {
			documents = append(documents, document)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return documents, err
}

const startMark = "--- "

// openingBrace matches the start of a file that is one { } mapping, as JSON is.
var openingBrace = regexp.MustCompile(`^\x{feff}?((?:\s*(?:#.*|---[ \t\r]*)?\n)*)[ \t]*\{`)

// markStart puts YAML's mark for the start of a document before a file's opening
// brace. Without it the whole mapping could be a name, and the parser holds back
// all of it to find out, in several times the memory.
func (r *report) markStart(data []byte) []byte {
	found := openingBrace.FindSubmatchIndex(data)
	if found == nil {
		return data
	}
	before, after := data[:found[3]], data[found[3]:]
	r.markedLine = int32(bytes.Count(before, []byte("\n")) + 1)
	return slices.Concat(before, []byte(startMark), after)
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
		at := positionAt(bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n'))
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
	r.add(root, positionAt(max(fault.Mark.Line, 1), max(fault.Mark.Column, 1)), message)
}
