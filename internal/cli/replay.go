package cli

import (
	"io"
	"os"
	"os/signal"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cupo/cupo/internal/replay"
	"github.com/cupo/cupo/policy"
)

func replayCommand() *cobra.Command {
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "replay POLICY LOG",
		Short: "Run a log through a policy, on the log's own clock",
		Long: `Replay says what a policy would have done to past traffic. It starts from empty
counters and decides the requests in time order.

LOG is JSON Lines, plain or gzip; - is standard input. A line is at most ` + strconv.Itoa(replay.MaxLineMiB) + ` MiB:

  {"time":"2027-03-01T10:00:00.250Z","ip":"192.0.2.7","method":"GET","path":"/fields?page=2",
   "headers":{"Authorization":"k1"},"status":200,"response_headers":{}}

Only time and ip are required. status is what the API answers if the request
reaches it. For routes that name hosts, give a Host header or a whole URL as path.
A log has no durations, so requests never overlap for a concurrent limit.
Lines that cannot be read are skipped, and counted on standard error.`,
		Example: `  cupo replay policy.yaml requests.jsonl.gz
  cupo replay policy.yaml - --each < requests.jsonl`,
		Args: exactArgs("POLICY", "LOG"),
		RunE: func(cmd *cobra.Command, args []string) error {
			// There is nothing to save, and a read of standard input cannot be cancelled.
			signal.Reset(stopSignals...)
			p, err := policy.Load(args[0])
			if err != nil {
				return err
			}
			log, err := openInput(cmd, args[1])
			if err != nil {
				return err
			}
			defer log.Close()
			options.Output, options.Warnings = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return replay.Run(cmd.Context(), p, log, options)
		},
	}
	cmd.Flags().BoolVar(&options.Each, "each", false, "print a JSON line for each request in place of the report")
	return cmd
}

// openInput opens a file, or standard input for "-".
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}
