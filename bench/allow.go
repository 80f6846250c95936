package main

import (
	"fmt"

	"github.com/cupo/cupo/policy"
)

// ample is a quota that no run spends, so that every request is admitted.
const ample = 1_000_000_000

var (
	oneLimit     = []policy.Limit{policy.PerMinute(ample)}
	minuteAndDay = []policy.Limit{policy.PerMinute(ample), policy.PerDay(ample)}
)

// A crowd is a number of callers.
type crowd struct {
	name   string
	keys   int
	skewed bool // a few callers make most of the requests
}

var (
	oneKey        = crowd{"1 key", 1, false}
	tenThousand   = crowd{"10k keys", 10_000, false}
	million       = crowd{"1M keys", 1_000_000, false}
	skewedMillion = crowd{"1M keys, skewed", 1_000_000, true}
)

func allowRows() []row {
	var rows []row
	add := func(name string, limits []policy.Limit, g goal) {
		for _, callers := range []crowd{oneKey, tenThousand, million, skewedMillion} {
			for i, cores := range []string{"1 core", "2 cores"} {
				w := work{limits, callers, i + 1, func(l limiter) operation { return l.allow }}
				rows = append(rows, row{fmt.Sprintf("Allow, %s, %s, %s", name, callers.name, cores), "ns", g, w.by(libraries)})
			}
		}
	}
	add("one limit", oneLimit, timesFaster(2).withAllocs(0))
	add("minute and day", minuteAndDay, timesFaster(3))
	return rows
}

// work is timed requests to an in-process limiter.
type work struct {
	limits     []policy.Limit
	callers    crowd
	goroutines int
	operation  func(limiter) operation // called once for each goroutine
}

func (w work) by(libraries []library) []contender {
	var contenders []contender
	for _, lib := range libraries {
		contenders = append(contenders, contender{lib.name, func() (trial, error) { return w.start(lib) }})
	}
	return contenders
}

func (w work) start(lib library) (trial, error) {
	lim, err := lib.open(w.limits)
	if err != nil {
		return trial{}, err
	}
	l, err := newLoad(makeKeys(w.callers.keys), w.goroutines, func() operation { return w.operation(lim) })
	if err != nil {
		lim.close()
		return trial{}, err
	}
	if w.callers.skewed {
		l.skew()
	} else if w.callers == tenThousand {
		l.stagger()
	}
	return trial{l.round, lim.close}, nil
}
