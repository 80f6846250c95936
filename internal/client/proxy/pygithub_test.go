package proxy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cupo/cupo/internal/testkit/need"
)

// PyGithub follows the URLs in answers, and asserts that they are under its base URL.
func TestPyGithubFollowsRewrittenURLs(t *testing.T) {
	python := os.Getenv("PYGITHUB_PYTHON")
	if python == "" {
		need.Skip(t, "PYGITHUB_PYTHON names no Python with PyGithub; scripts/test installs one")
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/issues") {
			fmt.Fprint(w, `[{"title":"It leaks"}]`)
		} else {
			fmt.Fprintf(w, `{"url":"http://%s/repos/acme/shop"}`, r.Host)
		}
	}))
	defer api.Close()
	const script = `import sys, github
repo = github.Github(base_url=sys.argv[1], retry=None, timeout=600, lazy=False).get_repo("acme/shop")
print([issue.title for issue in repo.get_issues()])`
	for rewrite, want := range map[bool]string{true: "['It leaks']", false: "AssertionError"} {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		stopped := make(chan error)
		go func() { stopped <- Serve(t.Context(), ln, Config{Upstream: parse(t, api.URL), RewriteURLs: rewrite}) }()
		t.Cleanup(func() { _ = <-stopped })
		out, _ := exec.CommandContext(t.Context(), python, "-c", script, "http://"+ln.Addr().String()).CombinedOutput()
		if !strings.Contains(string(out), want) {
			t.Errorf("rewriting: %v: want %s in:\n%s", rewrite, want, out)
		}
	}
}
