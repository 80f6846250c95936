// Package replay runs a log through a policy, on the log's own clock.
package replay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cupo/cupo/policy"
)

// Options say what Run prints, and where.
type Options struct {
	// Each prints a JSON line for each request in place of the report.
	Each bool
	// Output gets the results, and Warnings what was wrong with the log.
	Output, Warnings io.Writer
}

// Run decides the requests of log in time order, starting from empty counters.
// It skips the lines that it cannot read, and fails if those are all there is.
func Run(ctx context.Context, p *policy.Policy, log io.Reader, options Options) error {
	requests, skipped, err := read(log)
	if err != nil {
		return fmt.Errorf("reading the log: %w", err)
	}
	fmt.Fprint(options.Warnings, skipped)
	if len(requests) == 0 && skipped.count > 0 {
		return errors.New("the log has no readable request: it must be JSON Lines, with time and ip on each")
	}

	out := bufio.NewWriter(options.Output)
	totals := newReport(p)
	lines := newLinePrinter(out)
	err = decide(ctx, p, inTimeOrder(requests), func(r *result) error {
		totals.add(r)
		if options.Each {
			return lines.print(r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !options.Each {
		if err := totals.print(out); err != nil {
			return err
		}
	}
	if totals.keyless > 0 {
		fmt.Fprintf(options.Warnings, "%s lacked the policy's key, so the address stood in for it\n", plural(totals.keyless, "line"))
	}
	return out.Flush()
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
