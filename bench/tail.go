package main

import (
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// tailRows time each decision while the store does its housekeeping.
func tailRows() (rows []row) {
	under := goal{"under 1,000 µs", func(own sample, _ float64) bool { return own.cost < 1000 }}
	for _, t := range []tail{
		{"grows to 1M keys", million.keys, 0, minuteAndDay, openCupo},
		{"grows to 1M keys, and saves", million.keys, 2 * time.Second, minuteAndDay, openCupoOnFile},
		{"sweeps 1M keys", million.keys, 13 * time.Second, []policy.Limit{policy.PerSecond(ample)}, openCupo},
		{"evicts under a flood of 1M keys", million.keys, 0, minuteAndDay, func(limits []policy.Limit) (limiter, error) {
			return openCupoWith(limits, cupo.WithStore(memstore.New(memstore.WithMaxCallers(100_000))))
		}},
	} {
		for _, from := range []string{"its start", "when it was due"} {
			start := func() (trial, error) { return t.start(from != "its start") }
			rows = append(rows, row{"Tail, p99.9 from " + from + ", while the table " + t.name, "µs", under, []contender{{"cupo", start}}})
		}
	}
	return rows
}

// A tail is new callers, round and round for at least the given time.
type tail struct {
	name    string
	callers int
	lasts   time.Duration
	limits  []policy.Limit
	open    func([]policy.Limit) (limiter, error)
}

// tailGap is the time between arrivals. Timed from when each was due, a stall
// counts against all the decisions that it holds up.
const tailGap = 5 * time.Microsecond

// start measures once, since a table grows only once.
func (t tail) start(fromDue bool) (trial, error) {
	keys := strings.Join(makeKeys(t.callers), "") // one object, so that the collector's work is the limiter's
	size := len(keys) / t.callers
	took := make([]time.Duration, max(t.callers, int(t.lasts/tailGap)))
	lim, err := t.open(t.limits)
	if err != nil {
		return trial{}, err
	}
	defer lim.close()
	liveHeap()
	start := time.Now()
	for i := range took {
		due := time.Duration(i) * tailGap
		for time.Since(start) < due { //nolint:revive // a sleep is far longer than the gap
		}
		if !fromDue {
			due = time.Since(start)
		}
		if !lim.allow(keys[i%t.callers*size:][:size]) {
			return trial{}, errRefused
		}
		took[i] = time.Since(start) - due
	}
	slices.Sort(took)
	result := sample{took[len(took)*999/1000].Seconds() * 1e6, noAllocs}
	return trial{func(time.Duration) (sample, error) { return result, nil }, func() {}}, nil
}
