package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker, with -X, in a release's build.
var release string

func version() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(release, builtFrom(info))
}

// builtFrom returns the module's version, or else the commit. Info may be nil.
func builtFrom(info *debug.BuildInfo) string {
	const unknown = "(devel)"
	if info == nil {
		return unknown
	}
	if v := info.Main.Version; v != "" && v != unknown {
		return v
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return fmt.Sprintf("%.12s", setting.Value)
		}
	}
	return unknown
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print cupo's version",
		Long:    "Version prints the release, or else the module version or commit that was built.",
		Example: "  cupo version",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "cupo version", version())
			return err
		},
	}
}
