package engine

import (
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// list makes the request's charges: one for each of its limits, unless the caller is exempt.
func (x *Exchange) list(r *Request, who *identity, selected *rules.Selection) {
	c := x.contract
	x.charges, x.brakes, x.passages, x.peek = x.charges[:0], x.brakes[:0], x.passages[:0], r.Peek
	for _, l := range selected.Limits {
		n, quota := who.under(l), l.Quota
		if who.needsIDs || r.Plan != "" || who.account != nil {
			h := who.holderUnder(l, n)
			grant := c.grant(l, &h)
			if quota = grant.Quota; grant.Exempt {
				continue
			}
			if c.records {
				x.trail.noteGrant(l, grant)
			}
		}
		var charge *store.Charge
		switch {
		case l.BlocksUnknown:
			key := who.valueOf(&c.Key, l.Shadow, true)
			// A browser's preflight guesses nothing, and the request that follows it may have a good key.
			if !r.Peek && (!x.preflight || key != name{}) {
				p := passage{gate: c.gates[l.Index], key: key}
				prepare(&p.charge, l, n, quota, 1)
				p.charge.Start = monthStart(l, who.account)
				x.passages = append(x.passages, p)
			}
			continue
		case l.BlocksCounted:
			charge = extend(&x.brakes)
		default:
			charge = extend(&x.charges)
		}
		prepare(charge, l, n, quota, x.costUnder(l, r, selected, quota))
		charge.Start = monthStart(l, who.account)
		charge.CountRefused = charge.CountRefused && !r.Patient
		if x.preflight {
			charge.Limit += len(c.Limits)
		}
		if r.Peek {
			charge.Mode = store.Adjust
		}
	}
	if !r.Named {
		x.keyless = who.hasKey && who.key == name{} || who.stranger && !c.KeyLeadsToAccount
		x.keyed = len(c.Policy.Key.InvalidStatus) > 0 && who.valueOf(&c.Key, true, false) != name{}
	}
}
