package replay

import (
	"context"
	"slices"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// A demand is a store that admits everything, and remembers the smallest quota
// that would have done the same for each caller. Admitted counts cannot tell
// that, since they stop at the quota.
type demand struct {
	store.Store // for all but the counters
	now         int64
	tables      []table
}

// A table is the demand on one limit.
type table struct {
	rule  meter.Rule
	index map[store.Caller]int
	needs []need
}

// A need is one caller's demand.
type need struct {
	state                 meter.State
	peak, quota, requests int64
}

func (t *table) of(id store.Caller) *need {
	i, ok := t.index[id]
	if !ok {
		i = len(t.needs)
		t.index[id], t.needs = i, append(t.needs, need{})
	}
	return &t.needs[i]
}

func (d *demand) Bind(limits []store.Limit) store.Counters {
	for _, l := range limits {
		// A bucket's level depends on its quota. But whatever a sliding window
		// admits, so does a bucket with the same quota and no smaller a burst.
		if l.Rule.Algorithm == meter.Bucket {
			l.Rule.Algorithm = meter.Sliding
		}
		d.tables = append(d.tables, table{rule: l.Rule, index: map[store.Caller]int{}})
	}
	return d
}

func (d *demand) Decide(_ context.Context, charges []store.Charge) (int64, error) {
	for i := range charges {
		c := &charges[i]
		t := &d.tables[c.Limit]
		n := t.of(c.Caller)
		m := t.rule.At(n.state, d.now, meter.MaxQuota, 0)
		switch {
		case c.Mode != store.Adjust:
			n.peak, n.quota, n.requests = max(n.peak, m.Used()+c.Cost), c.Quota, n.requests+1
			c.Ticket, c.Charged = m.Charge(c.Cost), true
		case c.Delta > 0:
			m.Charge(c.Delta)
		default:
			m.Refund(-c.Delta, c.Ticket)
		}
		n.state = m.State()
	}
	return d.now, nil
}

func (*demand) Heaviest(int, int) []store.Caller { return nil }

// fold returns a table for each of the policy's limits. Any tables past those
// are their twins for CORS preflights, which count apart under the same quota.
func (d *demand) fold(limits int) []table {
	for i, twin := range d.tables[limits:] {
		for id, at := range twin.index {
			n, other := d.tables[i].of(id), twin.needs[at]
			n.peak, n.quota, n.requests = max(n.peak, other.peak), other.quota, n.requests+other.requests
		}
	}
	return d.tables[:limits]
}

// peaks returns, in rising order, the peaks of the callers who have this quota.
func (t *table) peaks(quota int64) []int64 {
	peaks := make([]int64, 0, len(t.needs))
	for _, n := range t.needs {
		if n.quota == quota {
			peaks = append(peaks, n.peak)
		}
	}
	slices.Sort(peaks)
	return peaks
}
