package docs_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cupo/cupo/policy"
)

// packages are those that a snippet may use without importing them.
var packages = []string{
	"context", "errors", "fmt", "io", "log", "log/slog", "net/http", "os", "strings", "time",
	module, module + "/event", module + "/pace", module + "/policy", module + "/store",
	module + "/store/filestore", module + "/store/memstore", module + "/store/redisstore",
}

// givens are the names that a snippet may take from its surroundings.
const givens = `
var (
	ctx    context.Context
	key    string
	mux    *http.ServeMux
	req    *http.Request
	client *http.Client
	p      *policy.Policy
	lim    *cupo.Limiter
	job    any
	queue  interface{ RunAt(time.Time, any) error }
)`

var (
	importDeclaration = regexp.MustCompile(`(?m)^import (\([^)]*\)|.*)`)
	importPath        = regexp.MustCompile(`"(.+)"`)
	unused            = regexp.MustCompile(`(declared|imported) and not used`)
)

// goFile makes a file of a snippet, which is one already or else a function's
// body, and returns the file's imports.
func goFile(path string, b block) (source string, imports []string) {
	for _, declaration := range importDeclaration.FindAllString(b.text, -1) {
		for _, match := range importPath.FindAllStringSubmatch(declaration, -1) {
			imports = append(imports, match[1])
		}
	}
	position := fmt.Sprintf("//line %s:%d\n", path, b.line) // so that errors name the page
	if strings.HasPrefix(b.text, "package ") {
		return position + b.text, imports
	}
	imports = slices.Compact(slices.Sorted(slices.Values(append(imports, packages...))))
	body := importDeclaration.ReplaceAllStringFunc(b.text, func(declaration string) string {
		return strings.Repeat("\n", strings.Count(declaration, "\n"))
	})
	return fmt.Sprintf("package snippet\nimport (\"%s\")\n%s\nfunc _() error {\n%s%s\nreturn nil\n}",
		strings.Join(imports, `"; "`), givens, position, body), imports
}

// compiled returns an importer of the packages at paths.
func compiled(t *testing.T, files *token.FileSet, paths []string) types.Importer {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

func TestGoCompiles(t *testing.T) {
	t.Parallel()
	files := token.NewFileSet()
	var snippets []*ast.File
	var paths []string
	for _, p := range allPages(t) {
		for _, b := range p.blocksIn("go") {
			source, imports := goFile(p.path, b)
			snippet, err := parser.ParseFile(files, "", source, 0)
			if err != nil {
				t.Fatal(err)
			}
			snippets, paths = append(snippets, snippet), append(paths, imports...)
		}
	}
	if len(snippets) == 0 {
		t.Fatal("found no Go in the pages")
	}
	config := types.Config{Importer: compiled(t, files, paths), Error: func(err error) {
		if !unused.MatchString(err.Error()) { // a snippet ends before it uses everything
			t.Error(err)
		}
	}}
	for _, snippet := range snippets {
		_, _ = config.Check("snippet", files, []*ast.File{snippet}, nil)
	}
}

func TestPoliciesLoad(t *testing.T) {
	for _, p := range allPages(t) {
		for _, b := range p.blocksIn("yaml") {
			source := strings.Repeat("\n", b.line-1) + b.text // so that errors name the page's line
			if !strings.Contains("\n"+source, "\nlimits:") {
				source += "limits: {minute: {quota: 60, window: 1m}}\n"
			}
			if _, err := policy.Parse(p.path, []byte(source)); err != nil {
				t.Error(err)
			}
		}
	}
}
