package main

import (
	"slices"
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
		rows = append(rows, row{"Tail, p99.9 while the table " + t.name, "µs", under, []contender{{"cupo", t.start}}})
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

// tailGap is the time between arrivals. A decision's time runs from when it was
// due, so a stall counts against all that it holds up.
const tailGap = 5 * time.Microsecond

// start measures once, since a table grows only once.
func (t tail) start() (trial, error) {
	keys := makeKeys(t.callers)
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
		if !lim.allow(keys[i%len(keys)]) {
			return trial{}, errRefused
		}
		took[i] = time.Since(start) - due
	}
	slices.Sort(took)
	result := sample{took[len(took)*999/1000].Seconds() * 1e6, noAllocs}
	return trial{func(time.Duration) (sample, error) { return result, nil }, func() {}}, nil
}
