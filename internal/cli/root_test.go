package cli

import (
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestLogsGoToStandardErrorInTheChosenFormat(t *testing.T) {
	for format, want := range map[string]string{"text": "msg=hello", "json": `"msg":"hello"`} {
		var stderr strings.Builder
		root := rootCommand()
		root.AddCommand(&cobra.Command{Use: "greet", Run: func(cmd *cobra.Command, _ []string) { newLogger(cmd).Info("hello") }})
		root.SetArgs([]string{"greet", "--log-format", format})
		root.SetErr(&stderr)
		if status := execute(t.Context(), root); status != 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit status %d, logged %q", format, status, &stderr)
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if cmd.Short == "" || cmd.Long == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, a description or an example", cmd.Name())
		}
		if cmd.GroupID == "" && !slices.Contains([]string{"help", "completion", "version"}, cmd.Name()) {
			t.Errorf("%s is in no group", cmd.Name())
		}
		for _, flag := range regexp.MustCompile(` --([\w-]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if cmd.Flag(flag[1]) == nil {
				t.Errorf("an example of %s has the unknown flag --%s", cmd.Name(), flag[1])
			}
		}
	}
}

func TestTheVersionIsTheReleaseTheModulesOrTheCommit(t *testing.T) {
	commit := []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef0123"}}
	for want, info := range map[string]*debug.BuildInfo{
		"v1.2.3":       {Main: debug.Module{Version: "v1.2.3"}, Settings: commit},
		"0123456789ab": {Main: debug.Module{Version: "(devel)"}, Settings: commit},
		"(devel)":      nil,
	} {
		if got := builtFrom(info); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	release = "v9.0.0"
	defer func() { release = "" }()
	if got := rootCommand().Version; got != release {
		t.Errorf("a release is %s", got)
	}
}
