package cli

import (
	"github.com/spf13/cobra"

	"github.com/cupo/cupo/policy"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a policy, for editors",
		Long: `Schema prints the JSON Schema with which editors complete and check a policy.
Save it beside the policy, and start the policy with this line:

  # yaml-language-server: $schema=./policy.schema.json`,
		Example: `  cupo schema > policy.schema.json`,
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(policy.Schema())
			return err
		},
	}
}
