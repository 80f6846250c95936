package cupo_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are the module's folders, lowest first. A package is in the layer that
// has the longest part of its path, and imports only from that layer and lower ones.
var layers = [][]string{
	{"/internal/core/meter", "/internal/core/caller", "/internal/core/wire", "/internal/testkit"},
	{"/policy", "/store", "/event", "/internal/inmem"},
	{"/internal/core"},
	{"/internal/client"},
	{"", "/pace"},
	{"/internal/serve", "/store/internal/fixture"},
	{"/internal/tools", "/internal/client/proxy"},
	{"/internal/cli"},
	{"/cmd", "/examples", "/docs"},
}

func layerOf(path string) (layer int) {
	longest := -1
	for i, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(path+"/", folder+"/") && len(folder) > longest {
				layer, longest = i, len(folder)
			}
		}
	}
	return layer
}

func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.Module.Path}} {{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		module, from := words[0], strings.TrimPrefix(words[1], words[0])
		for _, path := range words[2:] {
			to, own := strings.CutPrefix(path, module)
			forTests := strings.HasPrefix(to, "/internal/testkit") && !slices.Contains(strings.Split(from, "/"), "testkit")
			if own && (layerOf(to) > layerOf(from) || forTests) {
				t.Errorf("%s imports %s", words[1], path)
			}
		}
	}
}
