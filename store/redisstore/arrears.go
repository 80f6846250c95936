package redisstore

import (
	"sync"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// maxArrears bounds the counters in arrears, to about 25 MB.
const maxArrears = 100_000

// arrears are what this node has charged in an outage, which Redis must hear of
// or it would grant that quota again.
type arrears struct {
	sync.Mutex
	owed map[counterID]chore
}

// add records a local decision. Slots are left out: their requests release them here.
func (a *arrears) add(c *counters, charges []store.Charge) {
	a.Lock()
	defer a.Unlock()
	if a.owed == nil {
		a.owed = map[counterID]chore{}
	}
	for i := range charges {
		charge := &charges[i]
		id := c.id(charge)
		owed := a.owed[id].charge.Delta
		switch {
		case c.isConcurrent(charge), owed == 0 && len(a.owed) >= maxArrears:
			continue
		case charge.Charged:
			owed += charge.Cost
		case charge.Mode == store.Adjust && (charge.Delta > 0 || settlesLocally(charge)):
			owed += charge.Delta
		}
		// More than is in use was charged to a window that has ended.
		if owed = min(owed, charge.Used, meter.MaxQuota); owed <= 0 {
			delete(a.owed, id)
			continue
		}
		a.owed[id] = chore{c, store.Charge{
			Limit: charge.Limit, Caller: charge.Caller, Quota: charge.Quota, Burst: charge.Burst, Cost: 1, Mode: store.Adjust, Delta: owed,
		}}
	}
}

// collect returns the charges that still count. It must come before Redis's
// counts replace the local ones.
func (a *arrears) collect() (debts []chore) {
	a.Lock()
	owed := a.owed
	a.owed = nil
	a.Unlock()
	for _, debt := range owed {
		look := []store.Charge{debt.charge}
		look[0].Delta = 0
		debt.counters.decideLocally(look)
		if debt.charge.Delta = min(debt.charge.Delta, look[0].Used); debt.charge.Delta > 0 {
			debts = append(debts, debt)
		}
	}
	return debts
}
