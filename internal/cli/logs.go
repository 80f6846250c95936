package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"
)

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
