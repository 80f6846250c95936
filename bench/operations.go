package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/policy"
)

// operationsRows weigh what overrides, alerts and a hook take from other callers' decisions.
func operationsRows() (rows []row) {
	for _, setup := range []struct {
		name    string
		options []cupo.Option
	}{
		{"1,000 overrides and alerts", nil},
		{"1,000 overrides, alerts and a hook", []cupo.Option{cupo.WithHook(func(event.Event) {})}},
	} {
		operated := library{name: "cupo", open: func(limits []policy.Limit) (limiter, error) { return openOperated(limits, setup.options) }}
		w := work{minuteAndDay, tenThousand, 1, func(l limiter) operation { return l.allow }}
		rows = append(rows, row{"Operated, Allow with " + setup.name, "ns", timesFaster(0.9), w.by([]library{operated, {name: "cupo without", open: openCupo}})})
	}
	return rows
}

func openOperated(limits []policy.Limit, options []cupo.Option) (limiter, error) {
	limits = slices.Clone(limits)
	for i := range limits {
		limits[i].AlertAt = []float64{0.8, 1}
	}
	lim, err := cupo.New(policy.ByKey(keyHeader, limits...), options...)
	for i := 0; i < 1000 && err == nil; i++ {
		err = lim.SetOverride(context.Background(), strconv.Itoa(i), cupo.Override{Quotas: policy.Quotas{limits[0].Name: 1}})
	}
	if err != nil {
		return limiter{}, err
	}
	return limiterOf(lim), nil
}
