package rules

import (
	"net/netip"
	"slices"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/policy"
)

// A Holder is whose quota applies to a counter: an address's if it is counted by
// address, else a key's. The zero Holder, of a global limit, is nobody.
type Holder struct {
	Key     caller.ID
	Address netip.Addr
	// Alias is another name that an operator may know the key by, such as the hash
	// of the client's own spelling of it.
	Alias caller.Ref
	// Plan and Quotas are as the application or the account gave them.
	Plan   string
	Quotas policy.Quotas
	// Account, unless it is zero, has terms that serve where the key has none. AccountOverride may be nil.
	Account         caller.ID
	AccountOverride *Entry
	// Combination is the counter's id under a limit of several parts, and otherwise zero. CombinationOverride may be nil.
	Combination         caller.ID
	CombinationOverride *Entry
}

// A Directory finds callers' entries, in a time that does not follow their number.
// The zero Directory is empty.
type Directory struct {
	entries map[caller.Ref]*Entry
	lengths []int // that networks' prefixes have had, shortest first
}

// An Entry is what one caller gets in place of the limits' own quotas.
type Entry struct {
	policy.Caller
	Blocked bool
}

func newDirectory(callers map[string]policy.Caller) Directory {
	d := Directory{entries: make(map[caller.Ref]*Entry, len(callers))}
	for name, c := range callers {
		ref, _ := caller.ParseRef(name) // the policy is valid
		d.Set(ref, &Entry{Caller: c})
	}
	return d
}

// Set adds or replaces an entry.
func (d *Directory) Set(ref caller.Ref, e *Entry) {
	if d.entries == nil {
		d.entries = map[caller.Ref]*Entry{}
	}
	ref.Account = "" // holders have only its ID
	d.entries[ref] = e
	if at, known := slices.BinarySearch(d.lengths, ref.Network.Bits()); ref.Network.IsValid() && !known {
		d.lengths = slices.Insert(d.lengths, at, ref.Network.Bits())
	}
}

// Delete removes an entry.
func (d *Directory) Delete(ref caller.Ref) {
	delete(d.entries, caller.Ref{Key: ref.Key, Network: ref.Network})
}

// Find returns a holder's entry, or nil. Of several networks, the narrowest wins.
func (d *Directory) Find(h *Holder) *Entry {
	if len(d.entries) == 0 {
		return nil
	}
	if !h.Address.IsValid() {
		if e := d.entries[caller.Ref{Key: h.Key}]; e != nil || h.Alias == (caller.Ref{}) {
			return e
		}
		return d.entries[h.Alias]
	}
	for _, length := range slices.Backward(d.lengths) {
		if network, err := h.Address.Prefix(length); err == nil {
			if e := d.entries[caller.Ref{Network: network}]; e != nil {
				return e
			}
		}
	}
	return nil
}

// A Grant is the quota that a caller has under one limit.
type Grant struct {
	// Quota is the limit's own for a caller who is Exempt.
	Quota  int64
	Exempt bool
	From   Origin
	// Plan is the plan that gives the quota, if one does.
	Plan string
}

// An Origin is what decided a caller's quota.
type Origin uint8

// The origins, weakest first.
const (
	ByLimit Origin = iota
	ByApplication
	ByAccount
	ByCallers
	ByOverride
	// ByLastRequest is for a report that knows only what quota the caller last had.
	ByLastRequest
)

// String returns a word for the origin, as the admin API gives it.
func (o Origin) String() string {
	return [...]string{"limit", "application", "account", "callers", "override", "last_request"}[o]
}

// terms are an entry, and what gave it.
type terms struct {
	*Entry
	from Origin
}

// termsOf returns all that may decide a holder's quotas, strongest first. Some entries are nil.
// override is the holder's, and given what the application or the account says.
func (r *Rules) termsOf(h *Holder, override, given *Entry) [6]terms {
	given.Plan, given.Quotas = h.Plan, h.Quotas
	all := [...]terms{{h.CombinationOverride, ByOverride}, {override, ByOverride}, {h.AccountOverride, ByOverride}, {r.callers.Find(h), ByCallers}, {nil, ByCallers}, {given, ByApplication}}
	if h.Account != (caller.ID{}) {
		all[4].Entry, all[5].from = r.callers.Find(&Holder{Key: h.Account}), ByAccount
	}
	return all
}

// PlanOf returns the plan that a holder is on, or "". override is the holder's, or nil.
func (r *Rules) PlanOf(h *Holder, override *Entry) string {
	for _, t := range r.termsOf(h, override, new(Entry)) {
		if t.Entry != nil && r.hasPlan(t.Plan) {
			return t.Plan
		}
	}
	return ""
}

func (r *Rules) hasPlan(name string) bool {
	_, ok := r.Policy.Plans[name]
	return ok
}

// Grant returns a holder's quota under l. override is the holder's, or nil.
func (r *Rules) Grant(l *Limit, h *Holder, override *Entry) Grant {
	if l.Global || override == nil && h.AccountOverride == nil && h.CombinationOverride == nil && len(r.callers.entries) == 0 && h.Plan == "" && h.Quotas == nil {
		return Grant{Quota: l.Quota}
	}
	onPlan := false // a caller is on one plan: the first that is named and exists
	for _, t := range r.termsOf(h, override, new(Entry)) {
		if t.Entry == nil {
			continue
		}
		if t.Exempt {
			return Grant{Quota: l.Quota, Exempt: true, From: t.from}
		}
		if quota, ok := t.Quotas[l.Name]; ok {
			return Grant{Quota: quota, From: t.from}
		}
		if plan, exists := r.Policy.Plans[t.Plan]; exists && !onPlan {
			onPlan = true
			if quota, ok := plan[l.Name]; ok {
				return Grant{Quota: quota, From: t.from, Plan: t.Plan}
			}
		}
	}
	return Grant{Quota: l.Quota}
}
