package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

func resetCommand() *cobra.Command {
	var f remoteFlags
	cmd := &cobra.Command{
		Use:   "reset KEY [LIMIT...]",
		Short: "Forget a caller's usage",
		Long: `Forget what a caller has used of the named limits, or of all. Its override stays.

` + keyHelp,
		Example: `  cupo reset "$KEY"
  cupo reset 203.0.113.7 minute`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageErrorf("missing KEY")
			}
			server, who, err := f.connectAbout(cmd, args[0])
			if err != nil {
				return err
			}
			if !f.isKey && slices.Contains(server.limits(), who.key) {
				return usageErrorf("KEY comes before the limits; if a key is spelled like a limit, add --key")
			}
			if err := server.checkLimits(args[1:]); err != nil {
				return err
			}
			if err := server.Reset(cmd.Context(), who.Ref, args[1:]); err != nil {
				return err
			}
			for _, l := range server.policy.Limits {
				if len(l.Per) > 1 && len(args) == 1 {
					cmd.PrintErrf("%s counts by several things together, so only a joined id resets it: 'cupo usage' lists those.\n", l.Name)
				}
			}
			return server.showChanged(who)
		},
	}
	f.register(cmd)
	return cmd
}
