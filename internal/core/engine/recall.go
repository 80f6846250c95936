package engine

import (
	"context"
	"slices"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/history"
	"github.com/cupo/cupo/internal/core/rules"
)

// givenTo returns the plan and quotas that came with a request, for history. It is
// not Stated until some request has had any, so other deployments store nothing.
func (e *Engine) givenTo(r *Request, k *account.Known) history.Given {
	given := history.Given{Plan: r.Plan}
	if k != nil {
		given.Quotas = k.Quotas
	}
	if given.Stated = e.termsGiven.Load(); !given.Stated && (given.Plan != "" || len(given.Quotas) > 0) {
		given.Stated = true
		e.termsGiven.Store(true)
	}
	return given
}

// recall completes callers with what came with their last requests, on any node:
// a plan from the application, or an account that this node has not met. While
// history cannot be read they stay as they are, since their usage is still worth showing.
func (e *Engine) recall(ctx context.Context, callers []candidate) {
	var ids []caller.ID
	for _, c := range callers {
		if c.holder.Key.IsHash() && c.holder.Plan == "" {
			ids = append(ids, c.holder.Key)
		}
	}
	if e.history == nil || len(ids) == 0 {
		return
	}
	if e.termsGiven.Load() && e.history.Problem() == nil {
		_ = e.history.Flush(ctx) // it is reported
	}
	accounts, _ := e.history.Accounts(ctx, ids)
	given, _ := e.history.Given(ctx, ids)
	for i := range callers {
		c := &callers[i]
		id := c.holder.Key
		if c.holder.Plan == "" {
			c.holder.Plan = given[id].Plan
		}
		if a, ok := accounts[id]; ok && c.account == nil {
			_, hint := caller.OfAccount(a.ID)
			c.account = &account.Known{ID: a.ID, Name: a.Name, Plan: a.Plan, Quotas: given[id].Quotas, Caller: id, Hint: hint}
		}
	}
}

// recalled returns whose quota applies to a subject, and its account if any node has met that.
func (e *Engine) recalled(ctx context.Context, s Subject) candidate {
	e.recallAccounts(ctx, s.Key)
	c := []candidate{{rules.Holder{Key: s.Key, Address: s.Network.Addr(), Plan: s.Plan}, e.AccountOf(s.Key)}}
	if s.Given != nil {
		c[0].account = e.accountBehind(s)
	} else {
		e.recall(ctx, c)
	}
	return c[0]
}

// LastAccountOf is AccountOf that also knows the accounts which history has.
func (e *Engine) LastAccountOf(ctx context.Context, ref caller.Ref) *account.Known {
	return e.recalled(ctx, Subject{Ref: ref}).account
}

// recallQuota corrects the usage of a combination, such as of a key and an address.
// Its id does not lead to the key whose terms it follows, so the quota is that of its last request.
func (e *Engine) recallQuota(ctx context.Context, u *Usage) {
	if e.history == nil || len(u.Limit.Parts) == 1 || u.From == rules.ByOverride {
		return
	}
	leaders, _ := e.history.Leaders(ctx, u.Limit.Name) // without them, the limit's own is the best guess
	if at := slices.IndexFunc(leaders, func(l history.Leader) bool { return l.ID == u.Caller }); at >= 0 && leaders[at].Quota != u.Quota {
		if u.Limit.Burst == 0 {
			u.Size, u.Remaining = leaders[at].Quota, max(leaders[at].Quota-u.Used, 0)
		}
		u.Grant = rules.Grant{Quota: leaders[at].Quota, From: rules.ByLastRequest}
	}
}
