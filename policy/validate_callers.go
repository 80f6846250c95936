package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cupo/cupo/internal/core/caller"
)

func (c *checker) checkPlans(list field) {
	for _, name := range slices.Sorted(maps.Keys(c.policy.Plans)) {
		if name == "" {
			c.failName(list.child(name), "a plan needs a name")
		}
		c.checkQuotas(list.child(name), c.policy.Plans[name], false)
	}
}

func (c *checker) checkCallers(list field) {
	respelled := map[string]string{} // the ids that are not in their usual spelling, by that spelling
	for _, id := range slices.Sorted(maps.Keys(c.policy.Callers)) {
		at := list.child(id)
		ref, err := caller.ParseRef(id)
		if err != nil {
			c.failName(at, "%v", err)
		} else if usual := ref.String(); usual != id {
			if _, ok := c.policy.Callers[usual]; ok {
				c.failRepeat(list.child(usual), at)
			} else if other, ok := respelled[usual]; ok {
				c.failRepeat(list.child(other), at)
			} else {
				respelled[usual] = id
			}
		}
		c.checkCaller(at, c.policy.Callers[id], err == nil && !ref.Network.IsValid())
	}
}

// failRepeat blames the later of two spellings of one caller.
func (c *checker) failRepeat(first, second field) {
	if a, b := c.places[first.hash()].name, c.places[second.hash()].name; cmp.Or(a.line-b.line, a.column-b.column) > 0 {
		first, second = second, first
	}
	c.failName(second, "is the same caller as %s", first.path)
}

func (c *checker) checkCaller(at field, terms Caller, isKey bool) {
	if terms.Exempt {
		const why = "does not go with exempt, which skips every limit"
		c.forbid(at.child("plan"), terms.Plan != "", why)
		c.forbid(at.child("quotas"), len(terms.Quotas) > 0, why)
	}
	if _, ok := c.policy.Plans[terms.Plan]; !ok && terms.Plan != "" && !c.unread[root.child("plans")] {
		c.fail(at.child("plan"), "%s", c.unknown("plan", terms.Plan, maps.Keys(c.policy.Plans)))
	}
	c.checkQuotas(at.child("quotas"), terms.Quotas, isKey)
}

func (c *checker) checkQuotas(list field, quotas Quotas, ofKey bool) {
	for _, name := range slices.Sorted(maps.Keys(quotas)) {
		at := list.child(name)
		switch limit := c.limitNamed(at, name, c.failName); {
		case limit == nil:
		case slices.Contains(limit.Per, PerGlobal):
			c.failName(at, "limit %s is global, so its quota is the same for every caller", name)
		case ofKey && slices.Equal(limit.Per, []Per{PerIP}):
			c.failName(at, "limit %s counts by address, so a key's entry cannot change it", name)
		default:
			c.checkQuota(at, limit, quotas[name])
		}
	}
}
