package main

import (
	"os"
	"path/filepath"

	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/filestore"
)

// fileRows weigh what saving takes from decisions. Saves come a few a second,
// so a turn should last a second or more: -turn 2s.
func fileRows() []row {
	stores := []library{{name: "cupo", open: openCupoOnFile}, {name: "cupo in memory", open: openCupo}}
	var rows []row
	for _, callers := range []crowd{tenThousand, million} {
		w := work{minuteAndDay, callers, 1, func(l limiter) operation { return l.allow }}
		rows = append(rows, row{"File, minute and day, " + callers.name, "ns", timesFaster(0.9), w.by(stores)})
	}
	return rows
}

func openCupoOnFile(limits []policy.Limit) (limiter, error) {
	dir, err := os.MkdirTemp("", "cupo-bench")
	if err != nil {
		return limiter{}, err
	}
	var lim limiter
	st, err := filestore.Open(filepath.Join(dir, "state"))
	if err == nil {
		lim, err = openCupoOn(st, limits)
	}
	if err != nil {
		os.RemoveAll(dir)
		return limiter{}, err
	}
	return lim.closing(func() { os.RemoveAll(dir) }), nil
}
