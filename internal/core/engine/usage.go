package engine

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// A Subject is the caller that a command is about.
type Subject struct {
	caller.Ref
	// Plan is the one that the application has the caller on, if it says.
	Plan string
	// Given is the caller's account, if the application says.
	Given *account.Account
	hint  caller.Hint
	// typed is what was typed for the caller, if a Named request with that text is counted apart from Ref.
	typed string
}

// Subject reads a key, its id, an account's name, an address or a CIDR.
func (e *Engine) Subject(text string) Subject {
	if ref, err := caller.ParseName(text); err == nil && ref.Network.IsValid() {
		return Subject{Ref: ref, typed: text}
	} else if err == nil {
		return Subject{Ref: ref}
	}
	key := cmp.Or(e.Rules().KeyIn(text), text)
	n := nameOf(key)
	s := Subject{Key: n.id, hint: n.hint}
	if key != text {
		s.typed = text
	}
	return s
}

// aliasOf returns the caller that a command takes a Named request's text for, if
// that is not the one that the request is counted as: an address, or the usual spelling of a key.
func (e *Engine) aliasOf(text string) caller.Ref {
	if address, ok := caller.ParseAddr(text); ok {
		return e.Widen(caller.Ref{Network: netip.PrefixFrom(address, address.BitLen())})
	}
	if key := e.Rules().KeyIn(text); key != text {
		return caller.Ref{Key: caller.Hash(key)}
	}
	return caller.Ref{}
}

// names returns those under which a subject may be counted, the usual one first.
func (e *Engine) names(s Subject) []name {
	if s.Account != "" {
		_, s.hint = caller.OfAccount(s.Account)
	}
	names := []name{{e.idOf(s.Ref), s.hint}}
	if s.typed == "" && s.Network.IsSingleIP() {
		s.typed = s.Network.Addr().String()
	}
	if s.typed != "" {
		names = append(names, nameOf(s.typed))
	}
	return names
}

// Usage is where one caller stands under one limit.
type Usage struct {
	Caller caller.ID
	// Name is how people know Caller. Account is the caller's, or nil unless this node has met it.
	Name    string
	Account *account.Known
	Limit   *rules.Limit
	rules.Grant
	// Size is the quota or, in a bucket, the burst. Used and Remaining are parts of it.
	Size, Used, Remaining int64
	Reset                 time.Time
}

// counts reports whether l can have a counter for ref. Any limit but a global
// one counts by address the requests that lack what it counts by.
func counts(l *rules.Limit, ref caller.Ref) bool {
	return l.Global == (ref.Key == caller.Everyone) && (ref.Network.IsValid() || !l.OnlyAddress)
}

func (e *Engine) idOf(ref caller.Ref) caller.ID {
	if ref.Network.IsValid() {
		return e.config.Network.ID(ref.Network.Addr())
	}
	return ref.Key
}

// hasCounters is false for a network that holds many callers.
func (e *Engine) hasCounters(ref caller.Ref) bool {
	return !ref.Network.IsValid() || ref.Network.Bits() >= e.config.Network.Prefix(ref.Network.Addr()).Bits()
}

// Usage returns a caller's standing under each limit that counts it, and spends
// nothing. A network of many callers has none.
func (e *Engine) Usage(ctx context.Context, s Subject) (all []Usage, _ error) {
	c := e.contract.Load()
	s.Ref = e.Widen(s.Ref)
	limits := slices.DeleteFunc(slices.Clone(c.Limits), func(l *rules.Limit) bool { return !hasCounter(l, s.Ref) || !e.hasCounters(s.Ref) })
	who := e.recalled(ctx, s)
	h, k := who.holder, cmp.Or(who.account, e.accountBehind(s))
	for _, n := range e.names(s) {
		read, err := c.read(ctx, limits, n, h, k)
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = read
		}
		for i := range all {
			if all[i].Used == 0 && read[i].Used > 0 {
				all[i] = read[i]
			}
		}
	}
	// A limit of several parts names its callers by them all, and so is seldom this one's.
	all = slices.DeleteFunc(all, func(u Usage) bool { return u.Used == 0 && len(u.Limit.Parts) > 1 })
	for i := range all {
		e.recallQuota(ctx, &all[i])
	}
	return all, nil
}

func (c *contract) read(ctx context.Context, limits []*rules.Limit, who name, h rules.Holder, k *account.Known) ([]Usage, error) {
	charges, all := make([]store.Charge, len(limits)), make([]Usage, len(limits))
	for i, l := range limits {
		n, h := counterOf(l, who, k), withAccount(h, l, k)
		all[i] = Usage{Caller: n.id, Name: nameWith(k, n.id), Account: k, Limit: l, Grant: c.grant(l, &h)}
		prepare(&charges[i], l, n, all[i].Quota, 1)
		charges[i].Mode, charges[i].Start = store.Adjust, monthStart(l, k)
	}
	if _, err := c.counters.Decide(ctx, charges); err != nil {
		return nil, err
	}
	for i, charge := range charges {
		all[i].Size, all[i].Used, all[i].Remaining, all[i].Reset = charge.Size, charge.Used, charge.Remaining(), time.UnixMicro(charge.Reset)
	}
	return all, nil
}

// Heaviest returns, for each limit in turn, up to n callers who have used most of it.
func (e *Engine) Heaviest(ctx context.Context, n int) (all []Usage, _ error) {
	c := e.contract.Load()
	for _, l := range c.Limits {
		start := len(all)
		for _, who := range e.candidates(ctx, c, l, n) {
			usage, err := c.read(ctx, []*rules.Limit{l}, name{id: who.holder.Key}, who.holder, who.account)
			if err != nil {
				return nil, err
			}
			if usage[0].Used > 0 {
				e.recallQuota(ctx, &usage[0])
				all = append(all, usage[0])
			}
		}
		slices.SortStableFunc(all[start:], func(a, b Usage) int { return cmp.Compare(b.Used, a.Used) })
		all = all[:min(len(all), start+max(n, 0))]
	}
	return all, nil
}

// Reset forgets what a caller has used of the named limits, or of all if none
// is named, and returns once that is stored. Requests in flight keep their slots.
func (e *Engine) Reset(ctx context.Context, s Subject, limits ...string) error {
	if !e.hasCounters(s.Ref) {
		return MistakeError("a network holds many callers: name one address")
	}
	c := e.contract.Load()
	e.recallAccounts(ctx, s.Key)
	s.Ref = e.Widen(s.Ref)
	k := e.accountBehind(s)
	var known []string
	var charges []store.Charge
	for i, l := range c.limits {
		if !hasCounter(l, s.Ref) || l.Algorithm == policy.Concurrent {
			continue
		}
		if i == l.Index {
			known = append(known, l.Name)
		}
		if len(limits) == 0 || slices.Contains(limits, l.Name) {
			charges = append(charges, store.Charge{Limit: i, Quota: l.Quota, Cost: 1})
		}
	}
	if len(known) == 0 || slices.ContainsFunc(limits, func(limit string) bool { return !slices.Contains(known, limit) }) {
		return mistakef("there is no such limit to reset; this caller's are: %s", listOrNone(known))
	}
	names := e.names(s)
	if err := c.checkReach(ctx, charges, names, k, len(limits) > 0); err != nil {
		return err
	}
	for _, n := range names {
		if err := c.apply(ctx, charges, n, k, store.Clear); err != nil {
			return err
		}
		e.waiters.wake(n.id)
	}
	if err := e.config.Store.Sync(); err != nil {
		return err
	}
	e.config.tell(event.Event{Kind: event.UsageReset, Caller: names[0].id})
	return nil
}

func (c *contract) apply(ctx context.Context, charges []store.Charge, who name, k *account.Known, mode store.Mode) error {
	for i := range charges {
		n := counterOf(c.limits[charges[i].Limit], who, k)
		charges[i].Caller, charges[i].Hint, charges[i].Mode = n.id, n.hint, mode
	}
	_, err := c.counters.Decide(ctx, charges)
	return err
}

// checkReach keeps a reset from passing for done where it cannot be. A limit of
// several parts counts under a hash of them all, which one part does not lead to.
func (c *contract) checkReach(ctx context.Context, charges []store.Charge, names []name, k *account.Known, named bool) error {
	used := make([]bool, len(charges))
	for _, n := range names {
		if err := c.apply(ctx, charges, n, k, store.Adjust); err != nil {
			return err
		}
		for i := range charges {
			used[i] = used[i] || charges[i].Used > 0
		}
	}
	var missed []string
	reached := false
	for i, look := range charges {
		if l := c.limits[look.Limit]; len(l.Parts) == 1 || used[i] {
			reached = true
		} else if look.Limit == l.Index {
			missed = append(missed, l.Name)
		}
	}
	if len(missed) == 0 || reached && !named {
		return nil
	}
	return mistakef("this caller has no counter in %s, which counts each combination of its per under an id of its own; "+
		"reset that id, which `cupo usage` with no key shows (in Go, Heaviest)", listOrNone(missed))
}
