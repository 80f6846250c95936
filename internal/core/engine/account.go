package engine

import (
	"context"
	"net/http"
	"slices"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// Account returns the request's account, or nil. It never changes, and may be kept.
func (x *Exchange) Account() *account.Known { return x.account }

// NameOf returns the name by which people know the caller of one of the request's counters.
func (x *Exchange) NameOf(id caller.ID) string { return nameWith(x.account, id) }

func nameWith(k *account.Known, id caller.ID) string {
	if k != nil && k.Caller == id {
		return k.Ref().String()
	}
	return id.String()
}

func (x *Exchange) accountID() string {
	if x.account == nil {
		return ""
	}
	return x.account.ID
}

// AccountOf returns the account that has this ID, or a key with it. It is nil unless this node has met it.
func (e *Engine) AccountOf(id caller.ID) *account.Known { return e.accounts.Owner(id) }

// NameOf returns the name by which people know a caller.
func (e *Engine) NameOf(id caller.ID) string { return nameWith(e.AccountOf(id), id) }

// archive returns where the store keeps what an account source has said, or nil if it cannot.
func (c *Config) archive(policyName string) store.Archive {
	if archiver, ok := c.Store.(store.Archiver); ok {
		return archiver.Archive(policyName)
	}
	return nil
}

// recallAccounts has AccountOf know what a lookup has told any node of some keys or accounts.
func (e *Engine) recallAccounts(ctx context.Context, ids ...caller.ID) {
	e.accounts.Recall(ctx, e.contract.Load().source, ids...)
}

// accountBehind returns the account of a command's subject, or nil. Of one that this node has not met, it has only the id.
func (e *Engine) accountBehind(s Subject) *account.Known {
	if s.Given != nil {
		if k, err := e.accounts.Meet(s.Given); err == nil {
			return k
		}
	}
	if k := e.AccountOf(s.Key); k != nil || s.Account == "" {
		return k
	}
	id, hint := caller.OfAccount(s.Account)
	return &account.Known{ID: s.Account, Caller: id, Hint: hint}
}

// accountWithCounter returns whose a counter under l is, or nil. A key may have had a counter of its own while the source failed.
func (e *Engine) accountWithCounter(l *rules.Limit, id caller.ID) *account.Known {
	if k := e.AccountOf(id); k != nil && (k.Caller == id || !l.ByAccount) {
		return k
	}
	return nil
}

// counterOf returns the counter under l that a command about who is about: a key leads to its account, which may be nil.
func counterOf(l *rules.Limit, who name, k *account.Known) name {
	if k != nil && l.ByAccount {
		return name{k.Caller, k.Hint}
	}
	return who
}

// hasCounter is false, too, where an account's terms apply but the counters are its keys'.
func hasCounter(l *rules.Limit, ref caller.Ref) bool {
	return counts(l, ref) && (ref.Account == "" || l.ByAccount)
}

// AccountStats describes the accounts that this node has met, and their source.
func (e *Engine) AccountStats() account.Stats { return e.accounts.Stats(e.contract.Load().source) }

// findAccount works out whose the request is, and reports whether it may go on.
func (x *Exchange) findAccount(ctx context.Context, who *identity, limits []*rules.Limit) bool {
	c, r, accounts := x.contract, who.request, x.engine.accounts
	switch {
	case r.Account != nil:
		var err error
		if who.account, err = accounts.Meet(r.Account); err != nil {
			x.fail(&unavailableReply, MistakeError("cupo: "+err.Error()))
			return false
		}
	case c.KeyLeadsToAccount:
		who.findByKey(ctx, c, !slices.ContainsFunc(limits, func(l *rules.Limit) bool { return !l.Shadow }))
		x.disowned = who.stranger && who.key != name{}
	case r.Named: // its name stands for whatever a limit counts by
	default:
		if len(c.AccountHeaders) > 0 && (c.config.Offline || c.config.Network.Trusts(r.peer())) {
			who.account = accounts.FromHeaders(c.Rules, r.Header)
		}
		who.stranger = who.account == nil
	}
	x.account = who.account
	return true
}

// findByKey asks the source. Unless lenient, it notes a key that is ambiguous.
func (w *identity) findByKey(ctx context.Context, c *contract, lenient bool) {
	r := w.request
	if r.KeyID != (caller.ID{}) { // no source could tell of it, so it is its own account
		return
	}
	key := caller.Value{Text: r.Key}
	if key.Text == "" && !r.Named {
		key = c.Key.Read(&r.Request, nil)
	}
	if key.Ambiguous && !lenient {
		w.ambiguous = &c.Key
	}
	w.nameKey(&c.Key, key, w.needsIDs)
	if w.stranger = key.Text == "" || key.Ambiguous; w.stranger || c.source == nil {
		return
	}
	asked := account.Key{Text: key.Text, Hint: w.key.hint, Bearer: c.SentAsBearer(r.Header, key.Text)}
	if !r.Named && w.clientAddress().IsValid() {
		asked.From = c.config.Network.ID(w.address)
	}
	found := c.source.Find(ctx, asked)
	w.account, w.stranger = found.Account, found.Account == nil && !found.Unverified
}

// countedAs names what the request is counted as for p, which is nobody where its address must serve.
func (w *identity) countedAs(p *rules.Part, lenient, needsID bool) name {
	switch isOfAccount := p.Source == rules.FromAccount || p.Source == rules.FromClaim; {
	case w.stranger && (isOfAccount || p.IsKey):
		return name{}
	case !isOfAccount:
		return w.valueOf(p, lenient, needsID)
	case w.account != nil:
		return w.nameInAccount(p)
	case w.contract.KeyLeadsToAccount: // a key that the source cannot tell of is its own account
		return w.valueOf(&w.contract.Key, lenient, needsID)
	default:
		return name{}
	}
}

func (w *identity) nameInAccount(p *rules.Part) name {
	if p.Source == rules.FromClaim {
		claim := w.account.Claims[p.Name]
		return name{claim.Caller, claim.Hint}
	}
	return name{w.account.Caller, w.account.Hint}
}

// withAccount gives a holder under l the terms of its account, which may be nil.
func withAccount(h rules.Holder, l *rules.Limit, k *account.Known) rules.Holder {
	if k == nil {
		return h
	}
	if h.Quotas = k.Quotas; k.Plan != "" {
		h.Plan = k.Plan
	}
	if !l.OnlyAddress && !l.Global {
		h.Account = k.Caller
	}
	return h
}

// monthStart returns when l's months begin for an account, which may be nil.
func monthStart(l *rules.Limit, k *account.Known) int64 {
	if !l.StartsWithAccount || k == nil {
		return 0
	}
	return k.MonthStart(l.Timezone)
}

// withoutForgedAccount returns r without the headers that name an account, unless a trusted proxy sent them.
func (c *contract) withoutForgedAccount(r *http.Request) *http.Request {
	if !slices.ContainsFunc(c.AccountHeaders, func(name string) bool { return r.Header[name] != nil }) {
		return r
	}
	if peer, _ := caller.ParseAddr(r.RemoteAddr); c.config.Network.Trusts(peer) {
		return r
	}
	r = r.Clone(r.Context())
	for _, name := range c.AccountHeaders {
		delete(r.Header, name)
	}
	return r
}
