package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// exactArgs accepts one argument for each name.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageErrorf("missing %s\nUsage: %s", strings.Join(names[len(args):], " and "), cmd.UseLine())
		case len(args) > len(names):
			return usageErrorf("unexpected argument %q\nUsage: %s", args[len(names)], cmd.UseLine())
		default:
			return nil
		}
	}
}

// flagError adds to pflag's errors what would have been right.
func flagError(cmd *cobra.Command, err error) error {
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok && e.GetFlag().Value.Type() == "duration" {
		return usageErrorf("--%s: want a number and a unit, such as 30s, 5m or 24h", e.GetFlag().Name)
	}
	if meant := flagMeant(cmd, err); meant != "" {
		return usageErrorf("%w; did you mean --%s?", err, meant)
	}
	return err
}

// flagMeant returns the flag that an unknown one is close to, if any.
func flagMeant(cmd *cobra.Command, err error) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return ""
	}
	// Cobra finds near misses only among commands.
	names := &cobra.Command{SuggestionsMinimumDistance: 2}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		names.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	if near := names.SuggestionsFor(unknown.GetSpecifiedName()); len(near) > 0 {
		return near[0]
	}
	return ""
}

// adviseOnFile says what to do about a file's error that nothing else has explained.
func adviseOnFile(cmd *cobra.Command, err error) error {
	e, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok || e.Error() != err.Error() || e.Op == "write":
		return err
	case errors.Is(e, fs.ErrPermission):
		return fmt.Errorf("%s: %w; check its owner and mode, and its folder's", e.Path, e.Err)
	case errors.Is(e, fs.ErrNotExist) && filepath.Ext(e.Path) == ".yaml" && cmd.Name() != "init":
		return fmt.Errorf("%s: %w; check the path, or write a policy with: cupo init", e.Path, e.Err)
	default:
		return fmt.Errorf("%s: %w; check the path", e.Path, e.Err)
	}
}
