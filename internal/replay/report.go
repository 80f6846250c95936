package replay

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/cupo/cupo/policy"
)

// A report adds up a replay.
type report struct {
	limits                     []policy.Limit
	requests, refused, keyless int
	refusedBy                  map[string]int // a request may be refused by several limits
}

func newReport(p *policy.Policy) *report {
	return &report{limits: p.Limits, refusedBy: map[string]int{}}
}

func (t *report) add(r *result) {
	t.requests++
	if r.exchange.Refused() {
		t.refused++
	}
	if r.exchange.Keyless() {
		t.keyless++
	}
	for outcome := range r.exchange.Outcomes() {
		if outcome.Refused {
			t.refusedBy[outcome.Limit.Name]++
		}
	}
}

func (t *report) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %d admitted, %d refused\n\n", plural(t.requests, "request"), t.requests-t.refused, t.refused)
	fmt.Fprintln(table, "LIMIT\tREFUSED")
	for _, limit := range t.limits {
		note := ""
		if limit.Shadow {
			note = " (shadow: let through)"
		}
		fmt.Fprintf(table, "%s\t%d%s\n", limit.Name, t.refusedBy[limit.Name], note)
	}
	return table.Flush()
}
