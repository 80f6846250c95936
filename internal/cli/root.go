// Package cli is the command line: flags and wiring, and no logic.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// Main runs the command that os.Args names and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal kills
	return execute(ctx, rootCommand())
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cupo",
		Short: "Rate limits and quotas for HTTP APIs",
		Long: `cupo enforces an HTTP API's rate limits and quotas from one policy file.

Every flag is also a variable: --log-format is CUPO_LOG_FORMAT. The flag wins.
Only the terms of an action, such as --blocked, must be typed.
The exit status is 0 on success, 1 on a failure or finding, and 2 on wrong usage.`,
		Example: `  cupo check policy.yaml
  cupo serve policy.yaml --upstream http://127.0.0.1:3000`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().Var(new(textLogs), logFormatFlag, "`FORMAT` of the logs on standard error: text or json")
	root.AddCommand(initCommand(), schemaCommand())
	root.AddCommand(serveCommand(), decideCommand(), paceCommand(), checkCommand(), docsCommand(), verifyCommand(), replayCommand(), usageCommand(), overrideCommand(), resetCommand())
	return root
}

// execute runs root, reports its error and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	// Cobra's own errors have no type, but all come before a command starts.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(bindEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if cmd == root && slices.ContainsFunc(os.Args[1:], takesKey) { // cobra would repeat the key
		err = errors.New("the command comes first, as in: cupo usage KEY")
	}
	// No prefix: editors and CI pick up lines that start with FILE:LINE:COLUMN.
	cmd.PrintErrln(strings.TrimSpace(err.Error()))
	if _, misused := errors.AsType[usageError](err); started && !misused {
		return exitFailure
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

const typedOnlyAnnotation = "typed-only"

// typedOnly keeps flags from being read from variables. It is for the terms of
// an action: a forgotten CUPO_BLOCKED must not turn a look into a ban.
func typedOnly(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{typedOnlyAnnotation: nil}
	}
}

// bindEnvironment gives each flag that was left out the value of its variable.
func bindEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "CUPO_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		_, builtIn := flag.Annotations[cobra.FlagSetByCobraAnnotation] // CUPO_VERSION is not --version
		_, typed := flag.Annotations[typedOnlyAnnotation]
		if value == "" || flag.Changed || builtIn || typed {
			return
		}
		if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", variable, setErr))
		}
	})
	return err
}

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// exactArgs accepts one argument for each name.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageErrorf("missing %s", strings.Join(names[len(args):], " and "))
		case len(args) > len(names):
			return usageErrorf("unexpected argument %q", args[len(names)])
		default:
			return nil
		}
	}
}

const logFormatFlag = "log-format"

// A logFormat is the value of --log-format.
type logFormat string

const (
	textLogs logFormat = "text"
	jsonLogs logFormat = "json"
)

func (f *logFormat) String() string { return string(*f) }
func (*logFormat) Type() string     { return "format" }

func (f *logFormat) Set(text string) error {
	if *f = logFormat(text); *f != textLogs && *f != jsonLogs {
		return errors.New("want text or json")
	}
	return nil
}

// newLogger returns a logger on cmd's standard error.
func newLogger(cmd *cobra.Command) *slog.Logger {
	if logFormat(cmd.Flag(logFormatFlag).Value.String()) == jsonLogs {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
