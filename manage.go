package cupo

import (
	"context"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/policy"
)

// KeyID returns the name under which an API key is counted, shown and logged:
// "sha256:" and the start of its hash. A key that is spelled like an address,
// or is "global", can be named only in this way.
func KeyID(key string) string { return caller.Hash(key).String() }

// An Override gives one caller other terms than the policy's. It is either
// Exempt, Blocked, or some of Quotas and Plan.
type Override struct {
	// Quotas replace those of the named limits, and outrank Plan.
	Quotas policy.Quotas
	Plan   string
	// Exempt callers are not counted.
	Exempt bool
	// Blocked callers are refused whatever they have used: over HTTP, with a 403.
	Blocked bool
	// Expires is when the override ends by itself. Zero means never.
	Expires time.Time
	Note    string
	// Suspended is for a block to set other terms aside. They keep their own
	// expiry and note, and apply again when the block expires.
	Suspended *Override
}

func (o *Override) internal() *engine.Override {
	if o == nil {
		return nil
	}
	return &engine.Override{Quotas: o.Quotas, Plan: o.Plan, Exempt: o.Exempt, Blocked: o.Blocked, Expires: o.Expires, Note: o.Note, Suspended: o.Suspended.internal()}
}

func overrideOf(o *engine.Override) *Override {
	if o == nil {
		return nil
	}
	return &Override{o.Quotas, o.Plan, o.Exempt, o.Blocked, o.Expires, o.Note, overrideOf(o.Suspended)}
}

// SetOverride replaces the override of who: a key, its [KeyID], "account:ID", an address or
// a CIDR. An IPv6 address, or a network within one caller's prefix, stands for
// that whole prefix. The caller keeps its usage so far. When SetOverride
// returns, the override is in the store; other nodes apply it within a second.
func (l *Limiter) SetOverride(ctx context.Context, who string, o Override) error {
	return l.engine.SetOverride(ctx, l.engine.Subject(who).Ref, *o.internal())
}

// UpdateOverride changes part of who's override, and loses no change that
// another node makes at the same time. change is given the override as the store
// has it, or an empty one, and may be called more than once. It must not use l.
func (l *Limiter) UpdateOverride(ctx context.Context, who string, change func(*Override)) error {
	return l.engine.UpdateOverride(ctx, l.engine.Subject(who).Ref, func(old *engine.Override) (*engine.Override, error) {
		var o Override
		if old != nil {
			o = *overrideOf(old)
		}
		if o.Quotas == nil {
			o.Quotas = policy.Quotas{}
		}
		change(&o)
		return o.internal(), nil
	})
}

// RemoveOverride gives who the policy's terms again.
func (l *Limiter) RemoveOverride(ctx context.Context, who string) error {
	return l.engine.RemoveOverride(ctx, l.engine.Subject(who).Ref)
}

// Overrides returns the overrides in force, by [KeyID], address or CIDR.
func (l *Limiter) Overrides() map[string]Override {
	all := map[string]Override{}
	for ref, o := range l.engine.Overrides() {
		all[ref.String()] = *overrideOf(&o)
	}
	return all
}

// Usage is where one caller stands under one limit.
type Usage struct {
	// Caller is a [KeyID], "account:ID", an address, or "global".
	Caller                 string
	Limit                  string
	Quota, Used, Remaining int64
	Reset                  time.Time
	Exempt                 bool
}

// Usage returns who's standing under each limit that counts it, and spends
// nothing. who is a key, its [KeyID], "account:ID", an address, or "global".
// A key leads to its account, if this limiter has met it or ctx is from [ForAccount].
func (l *Limiter) Usage(ctx context.Context, who string) ([]Usage, error) {
	subject := l.engine.Subject(who)
	subject.Plan, subject.Given = l.termsIn(ctx)
	return usages(l.engine.Usage(ctx, subject))
}

// Heaviest returns, for each limit in turn, up to n callers who have used most
// of it. It reads the whole table. With Redis it finds those that this node has met.
func (l *Limiter) Heaviest(ctx context.Context, n int) ([]Usage, error) {
	return usages(l.engine.Heaviest(ctx, n))
}

// Reset forgets what who has used of the named limits, or of all if none is named.
//
// A limit whose Per has several parts counts each combination under an id of its
// own, which [Limiter.Heaviest] shows. Only that id resets it: with a key or an
// address, it is an error to name the limit, and "all" leaves it out.
func (l *Limiter) Reset(ctx context.Context, who string, limits ...string) error {
	return l.engine.Reset(ctx, l.engine.Subject(who), limits...)
}

func usages(from []engine.Usage, err error) (all []Usage, _ error) {
	for _, u := range from {
		all = append(all, Usage{u.Name, u.Limit.Name, u.Quota, u.Used, u.Remaining, u.Reset, u.Exempt})
	}
	return all, err
}
