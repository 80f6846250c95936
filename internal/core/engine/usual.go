package engine

import (
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/store"
)

// mostUsual is how many limits the usual request can have, since its charges are on the stack.
const mostUsual = 4

// listUsual returns the charges of a Named request with the limits' own quotas, less
// its caller. They are nil unless such a request has nothing more to it than those.
func (e *Engine) listUsual(c *contract) []store.Charge {
	selected := &c.withoutHTTP
	if !c.byHint || !c.byNameAlone || c.hasSlots || c.watched || len(selected.Limits) > mostUsual {
		return nil
	}
	var x Exchange
	x.start(e, c)
	r := &Request{Named: true}
	x.list(r, &identity{engine: e, contract: c, request: r}, selected)
	return x.charges
}

// DecideUsual is [Engine.Admit] and [Exchange.Describe] for a Named request that has only
// a key and a cost. Its charges were listed with the policy, so it needs no Exchange, which
// saves a quarter of the time. It reports false, having done nothing, unless the request is usual.
func (e *Engine) DecideUsual(key string, cost int64, v *Verdict) bool {
	c := e.contract.Load()
	if c.usual == nil || c.overrides.any.Load() && e.mayBeOverridden(c, key) {
		return false
	}
	hint := caller.HintOf(key)
	var room [mostUsual]store.Charge
	d := decision{contract: c, charges: room[:len(c.usual)]}
	for i := range d.charges {
		charge := &d.charges[i]
		*charge = c.usual[i]
		charge.Hint, charge.Cost = hint, cost
	}
	d.now = c.local.DecideForKey(key, d.charges)
	d.refused = !store.Admitted(d.charges)
	d.Describe(v)
	return true
}

// mayBeOverridden is false for nearly every name that no override is for.
func (e *Engine) mayBeOverridden(c *contract, key string) bool {
	alias := e.aliasOf(key)
	return c.overrides.mayHave(caller.Hash(key), false) || c.overrides.mayHave(alias.Key, alias.Network.IsValid())
}
