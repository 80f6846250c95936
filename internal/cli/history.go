package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cupo/cupo/internal/serve/admin/api"
	"github.com/cupo/cupo/internal/serve/admin/client"
)

// maxTableBytes is about 100,000 rows as JSON. A table needs them all in memory, to line them up.
const maxTableBytes = 16 << 20

type historyFlags struct {
	remoteFlags
	from, to, by          string
	csv, refusals, forget bool
}

func historyCommand() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history [KEY]",
		Short: "Show past usage and refusals, or export them for billing",
		Long: `Show what a caller used of each limit and how often it was refused, on every
node. With no KEY, show all callers. Bill from --by window: it lists each window
of a day or longer in the range in which that window ends.

TIME is a UTC month, day or minute (2027-01, 2027-01-31, 2027-01-31T09:00), a
time in RFC 3339, or how long ago (36h, 7d). The range ends as --to begins.

` + keyHelp,
		Example: `  cupo history "$KEY" --by hour --from 24h
  cupo history "$KEY" --refusals
  cupo history --by window --from 2027-01 --to 2027-02 --csv`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.from, "from", "", "`TIME` at which the rows begin (default all that is kept)")
	flags.StringVar(&f.to, "to", "", "`TIME` at which they end (default none, so what is under way is included)")
	flags.StringVar(&f.by, "by", "day", "`PERIOD` of a row: hour, day or window")
	flags.BoolVar(&f.csv, "csv", false, "print CSV in place of a table")
	flags.BoolVar(&f.refusals, "refusals", false, "list KEY's latest refusals, and why")
	flags.BoolVar(&f.forget, "forget", false, "erase KEY's history and saved account; its counts stay")
	typedOnly(flags, "from", "to", "by", "refusals", "forget")
	f.register(cmd)
	return cmd
}

func (f *historyFlags) run(cmd *cobra.Command, args []string) error {
	query, err := f.check(cmd, args)
	if err != nil {
		return err
	}
	var server *remote
	var who subject
	if len(args) == 0 {
		server, err = f.connect(cmd)
	} else {
		server, who, err = f.connectAbout(cmd, args[0])
		query.Set("caller", who.String())
	}
	if err != nil {
		return err
	}
	if server.history.Paused != "" {
		cmd.PrintErrln("The server's history is paused, and lacks the latest requests. Its log says why.")
	}

	switch {
	case f.forget:
		erased, err := server.Forget(cmd.Context(), who.Ref)
		if err != nil {
			return err
		}
		return server.print(erased, "The history of "+who.String()+" is erased.\n")
	case f.refusals:
		refusals, err := server.Refusals(cmd.Context(), who.Ref)
		if err != nil {
			return err
		}
		return server.print(refusals, client.RefusalsTable(refusals))
	case f.csv || f.json:
		return server.Export(cmd.Context(), query, cmd.OutOrStdout())
	default:
		return server.printRows(query)
	}
}

// check finds the mistakes in the arguments, and returns the query that the flags describe.
func (f *historyFlags) check(cmd *cobra.Command, args []string) (url.Values, error) {
	aboutRows := slices.ContainsFunc([]string{"from", "to", "by", "csv"}, cmd.Flags().Changed)
	switch {
	case len(args) > 1:
		return nil, usageErrorf("give one KEY, in quotes if it has a space")
	case f.csv && f.json:
		return nil, usageErrorf("give --csv or --json, not both")
	case (f.refusals || f.forget) && len(args) == 0:
		return nil, usageErrorf("--refusals and --forget need a KEY")
	case f.refusals && f.forget, (f.refusals || f.forget) && aboutRows:
		return nil, usageErrorf("--refusals and --forget go with none of each other, --from, --to, --by and --csv")
	case !slices.Contains([]string{"hour", "day", "window"}, f.by):
		return nil, usageErrorf("--by: want hour, day or window")
	}
	query := url.Values{"by": {f.by}}
	if f.csv {
		query.Set("format", "csv")
	}
	times := map[string]time.Time{}
	for name, text := range map[string]string{"from": f.from, "to": f.to} {
		if !cmd.Flags().Changed(name) {
			continue
		}
		at, ok := parseTime(text, time.Now())
		if !ok {
			return nil, usageErrorf("--%s: want a time such as 2027-01, 2027-01-31, 2027-01-31T09:00:00-03:00 or 7d", name)
		}
		times[name] = at
		query.Set(name, at.Format(time.RFC3339))
	}
	if len(times) == 2 && !times["from"].Before(times["to"]) {
		return nil, usageErrorf("--from must be before --to")
	}
	return query, nil
}

func parseTime(text string, now time.Time) (_ time.Time, ok bool) {
	for _, layout := range []string{"2006-01", time.DateOnly, "2006-01-02T15:04", "2006-01-02 15:04", "2006-01-02T15:04:05", time.DateTime, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	ago, ok := parseDays(text)
	return now.Add(-ago), ok
}

var wholeDays = regexp.MustCompile(`^(\d{1,5})d$`)

// parseDays reads a duration that is not negative, and may be in days.
func parseDays(text string) (_ time.Duration, ok bool) {
	if match := wholeDays.FindStringSubmatch(text); match != nil {
		days, _ := strconv.Atoi(match[1])
		return time.Duration(days) * 24 * time.Hour, true
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

var errTooManyRows = errors.New("there are too many rows for a table: add --csv, or narrow them with KEY or --from")

type tableBuffer struct{ rows bytes.Buffer }

func (b *tableBuffer) Write(p []byte) (int, error) {
	if b.rows.Len() > maxTableBytes {
		return 0, errTooManyRows
	}
	return b.rows.Write(p)
}

func (r *remote) printRows(query url.Values) error {
	var text tableBuffer
	if err := r.Export(r.cmd.Context(), query, &text); errors.Is(err, errTooManyRows) {
		return errTooManyRows
	} else if err != nil {
		return err
	}
	var rows api.Rows
	if err := json.Unmarshal(text.rows.Bytes(), &rows); err != nil {
		return fmt.Errorf("reading the rows: %w", err)
	}
	return r.print(rows, client.RowsTable(rows))
}
