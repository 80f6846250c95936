// Package docs_test keeps the pages true: their links resolve, their Go
// compiles, their policies load and their commands run.
package docs_test

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
)

const (
	root   = ".."
	readme = "README.md"
	module = "github.com/cupo/cupo"
)

// A page is what the tests need of a Markdown file.
type page struct {
	path       string // from the root
	blocks     []block
	anchors    []string
	links      []string
	tableLinks []string
}

// A block is fenced code.
type block struct {
	language, text string
	line           int // of the text's start
}

func allPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, folder := range []string{".", "docs"} {
		files, _ := filepath.Glob(filepath.Join(root, folder, "*.md"))
		for _, file := range files {
			pages = append(pages, readPage(t, filepath.Join(folder, filepath.Base(file))))
		}
	}
	return pages
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

func readPage(t *testing.T, path string) page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	p, headings := page{path: path}, map[string]int{}
	document := parser.New(parser.WithExtensions(extension.NewTableParser())).Parse(source)
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.CodeBlock:
			if lines := node.Value.Segments(); len(lines) > 0 {
				line := 1 + bytes.Count(source[:lines[0].Start], []byte("\n"))
				language, _ := node.Language(source)
				p.blocks = append(p.blocks, block{language, node.Value.Str(source), line})
			}
		case *ast.Heading: // named as GitHub does
			anchor := notInAnchor.ReplaceAllString(strings.ToLower(text.NewLines(node.Source()).Str(source)), "")
			anchor = strings.ReplaceAll(anchor, " ", "-")
			if headings[anchor]++; headings[anchor] > 1 {
				anchor = fmt.Sprintf("%s-%d", anchor, headings[anchor]-1)
			}
			p.anchors = append(p.anchors, anchor)
		case *ast.Image:
			p.links = append(p.links, node.Destination.Value(source))
		case *ast.Link:
			p.links = append(p.links, node.Destination.Value(source))
			if node.Parent().Kind().String() == "TableCell" {
				p.tableLinks = append(p.tableLinks, node.Destination.Value(source))
			}
		}
		return ast.WalkContinue, nil
	})
	return p
}

func (p page) blocksIn(languages ...string) []block {
	return slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return !slices.Contains(languages, b.language) })
}

func TestLinksResolve(t *testing.T) {
	for _, p := range allPages(t) {
		for _, link := range p.links {
			u, err := url.Parse(link)
			if err != nil {
				t.Errorf("%s: %v", p.path, err)
				continue
			}
			if u.IsAbs() {
				continue
			}
			target := p.path
			if u.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), u.Path)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || !filepath.IsLocal(target) {
				t.Errorf("%s: %s is not in the repository", p.path, link)
			} else if u.Fragment != "" && !slices.Contains(readPage(t, target).anchors, u.Fragment) {
				t.Errorf("%s: %s names no heading", p.path, link)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	listed := readPage(t, readme).tableLinks
	for _, p := range allPages(t) {
		if p.path != readme && !slices.Contains(listed, filepath.ToSlash(p.path)) {
			t.Errorf("%s is not in the README's table", p.path)
		}
	}
}
