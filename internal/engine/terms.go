package engine

import (
	"net/netip"
	"slices"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/policy"
)

// terms are what one caller gets in place of the limits' own quotas.
type terms struct {
	quotas, plan policy.Quotas
	exempt       bool
}

// A directory finds callers' terms, in a time that does not follow their number.
type directory struct {
	keys     map[caller.ID]*terms
	networks map[netip.Prefix]*terms
	lengths  []int // of the networks' prefixes, longest first
}

func newDirectory(callers map[string]policy.Caller, plans map[string]policy.Quotas) (directory, error) {
	d := directory{keys: map[caller.ID]*terms{}, networks: map[netip.Prefix]*terms{}}
	for name, c := range callers {
		ref, err := caller.ParseRef(name)
		if err != nil {
			return d, err
		}
		t := &terms{c.Quotas, plans[c.Plan], c.Exempt}
		if ref.Network.IsValid() {
			d.networks[ref.Network], d.lengths = t, append(d.lengths, ref.Network.Bits())
		} else {
			d.keys[ref.Key] = t
		}
	}
	slices.Sort(d.lengths)
	d.lengths = slices.Clone(slices.Compact(d.lengths))
	slices.Reverse(d.lengths)
	return d, nil
}

func (d *directory) empty() bool { return len(d.keys)+len(d.networks) == 0 }

// find returns a holder's terms, or nil.
func (d *directory) find(h *holder) *terms {
	if !h.address.IsValid() {
		return d.keys[h.key]
	}
	for _, length := range d.lengths {
		if network, err := h.address.Prefix(length); err == nil && d.networks[network] != nil {
			return d.networks[network]
		}
	}
	return nil
}

// A holder is whose terms apply to a counter: an address's if it is counted by
// address, else a key's. The zero holder, of a global limit, has none.
type holder struct {
	key     caller.ID
	address netip.Addr
	plan    string // as the application gave it
}

// quota returns a holder's quota under l, unless the holder is exempt.
func (c *contract) quota(l *limit, h *holder) (quota int64, exempt bool) {
	if !c.callers.empty() {
		if t := c.callers.find(h); t != nil {
			if t.exempt {
				return 0, true
			}
			if quota, ok := t.quotas[l.Name]; ok {
				return quota, false
			}
			if t.plan != nil {
				return quotaIn(t.plan, l), false
			}
		}
	}
	if h.plan != "" {
		return quotaIn(c.policy.Plans[h.plan], l), false
	}
	return l.Quota, false
}

func quotaIn(plan policy.Quotas, l *limit) int64 {
	if quota, ok := plan[l.Name]; ok {
		return quota
	}
	return l.Quota
}
