package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
