package cli

import (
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
