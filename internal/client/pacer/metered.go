package pacer

import (
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/cupo/cupo/internal/core/metering"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// A policy's limit whose cost is in the answer's body is charged as the API charges
// it: a reservation, and then what the answer reports.

// reservation returns what r spends of a limit on tokens until its answer is in.
func reservation(r *Request, l *rules.Limit) int64 {
	return max(l.PriceOf(r.Model).Of(float64(r.Input), 0, float64(cmp.Or(r.Output, metering.DefaultOutput))), 1)
}

// CostPaths returns where c's answer tells its costs. Unless that is nil, c wants to hear from [Call.Used].
func (c *Call) CostPaths() *metering.Paths {
	if !slices.ContainsFunc(c.route.spends, func(s spend) bool { return s.inAnswer != nil }) {
		return nil
	}
	return c.pacer.contract.costPaths
}

// Used corrects the budget by the last attempt's answer, which is nil if the API did no work.
func (c *Call) Used(answer *metering.Answer) {
	var corrections []store.Charge
	for i, l := range c.route.spends {
		if l.inAnswer == nil {
			continue
		}
		if cost, known := c.realCost(l.inAnswer, answer); known {
			charge := c.charges[i]
			charge.Mode, charge.Delta = store.Adjust, cost-charge.Cost
			corrections = append(corrections, charge)
		}
	}
	if len(corrections) > 0 {
		_ = c.correct(corrections...) // at worst the reservation stands
		c.wakeNext()
	}
}

func (c *Call) realCost(l *rules.Limit, answer *metering.Answer) (cost int64, known bool) {
	switch {
	case answer == nil:
		return 0, true
	case l.CountsTokens:
		usage := answer.Usage()
		tokens := usage.Reported
		return l.PriceOf(cmp.Or(tokens.Model, c.request.Model)).Of(tokens.Input, tokens.Cached, tokens.Output), usage.Final
	default:
		sum, _, final := answer.Sum(l.CostPaths)
		return rules.WholeCost(sum), final
	}
}

// bodyField returns the value that a limit counts r by. It is empty if that cannot be read.
func bodyField(r *http.Request, name string) string {
	body := io.ReadCloser(http.NoBody)
	if r.GetBody != nil {
		var err error
		if body, err = r.GetBody(); err != nil {
			return ""
		}
		defer body.Close()
	}
	held := metering.Request{ContentType: r.Header.Get("Content-Type"), Encoding: r.Header.Get("Content-Encoding")}
	defer held.Close()
	if held.Hold(new(metering.Room), body, -1, metering.MaxForm) != nil {
		return ""
	}
	value, _ := held.Field(name, r.URL.RawQuery) // the API answers a fault itself
	return value
}
