package engine

import (
	"cmp"
	"net/netip"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// A name is a caller as a store finds it. One that is the hash of some text has a
// hint. A key's has its id only once something needs that. The zero name is nobody.
type name struct {
	id   caller.ID
	hint caller.Hint
}

func nameOf(text string) name {
	hint := caller.HintOf(text)
	return name{hint.ID(text), hint}
}

func nameIn(c *store.Charge) name { return name{c.Caller, c.Hint} }

// An identity works out who sent a request, as far as its limits ask.
type identity struct {
	engine   *Engine
	contract *contract
	request  *Request
	matches  []policy.Match
	meter    *metered // nil unless a limit needs more than the request's head
	// needsIDs is false while hints are enough.
	needsIDs bool

	// Each of these is found out once. A request with no key has the zero name.
	key                name
	keyText            string
	address            netip.Addr
	hasKey, hasAddress bool
	// A request without an account is a stranger's, unless the source cannot tell or the policy has none.
	account  *account.Known
	stranger bool
	// respelled is a value that the client did not spell in the usual way, and respelledIn where it stands.
	respelled   caller.Hint
	respelledIn *rules.Part
	// ambiguous is set when a value that an enforced limit counts by is given twice.
	ambiguous *rules.Part
}

// under returns whose counter the request spends under l.
func (w *identity) under(l *rules.Limit) name {
	if l.Global {
		return name{id: caller.Everyone}
	}
	if w.request.Named {
		return w.named(l)
	}
	if len(l.Parts) == 1 {
		return w.orAddress(w.countedAs(&l.Parts[0], l.Shadow, w.needsIDs))
	}
	id := w.orAddress(w.countedAs(&l.Parts[0], l.Shadow, true)).id
	for i := 1; i < len(l.Parts); i++ {
		id = id.Join(w.orAddress(w.countedAs(&l.Parts[i], l.Shadow, true)).id)
	}
	return name{id: id}
}

// named returns the caller that a request's name means to l.
func (w *identity) named(l *rules.Limit) name {
	switch {
	case l.OnlyAddress && w.clientAddress().IsValid(), w.stranger && l.OfAccount():
		return w.orAddress(name{})
	case w.account == nil:
	case len(l.Parts) == 1 && l.Parts[0].Source == rules.FromClaim && w.account.Claims != nil:
		return w.orAddress(w.nameInAccount(&l.Parts[0]))
	case l.ByAccount || w.request.Key == "":
		return name{w.account.Caller, w.account.Hint}
	}
	return w.namedKey()
}

func (w *identity) namedKey() name {
	key := w.request.Key
	if !w.hasKey {
		w.key.hint, w.keyText, w.hasKey = caller.HintOf(key), key, true
	}
	if w.needsIDs && w.key.id == (caller.ID{}) {
		w.key.id = w.key.hint.ID(key)
	}
	return w.key
}

// orAddress counts by its address a request that lacks what a limit counts by.
func (w *identity) orAddress(n name) name {
	if n.hint == (caller.Hint{}) {
		n.id = w.engine.config.Network.ID(w.clientAddress())
	}
	return n
}

// valueOf names the request's value for p. Unless lenient, it notes one that is ambiguous.
func (w *identity) valueOf(p *rules.Part, lenient, needsID bool) name {
	if p.IsKey && w.hasKey && (!needsID || w.key.id != caller.ID{} || w.key == name{}) {
		return w.key
	}
	v := caller.Value{Text: w.request.Key}
	if p.Source == rules.FromBody && w.meter != nil {
		v.Text = w.meter.fields[p.Name]
	} else if !p.IsKey || v.Text == "" {
		v = p.Read(&w.request.Request, w.matches)
	}
	if v.Ambiguous && !lenient {
		w.ambiguous = p
	}
	if p.IsKey {
		return w.nameKey(p, v, needsID)
	}
	return w.nameValue(p, v, true)
}

// nameKey is the only source of names that lack an ID, so a store that needs one has keyText to work it out from.
func (w *identity) nameKey(p *rules.Part, v caller.Value, needsID bool) name {
	n := w.nameValue(p, v, needsID)
	w.key, w.keyText, w.hasKey = n, v.Text, !v.Ambiguous
	return n
}

func (w *identity) nameValue(p *rules.Part, v caller.Value, needsID bool) (n name) {
	if v.Text != "" {
		n.hint = caller.HintOf(v.Text)
	}
	if v.Text != "" && needsID {
		n.id = n.hint.ID(v.Text)
	}
	if v.Respelled {
		w.respelled, w.respelledIn = n.hint, p
	}
	return n
}

// holderUnder returns whose quota applies to the counter of n under l.
func (w *identity) holderUnder(l *rules.Limit, n name) (h rules.Holder) {
	var combination caller.ID
	if len(l.Parts) > 1 && !w.request.Named {
		combination = n.id
	}
	switch {
	case l.ByAccount && w.account != nil && w.request.Named: // a key's own terms hold on its account's counter too
		n = w.namedKey()
	case w.request.Named:
	case l.ByAccount && w.account != nil:
		n = cmp.Or(w.valueOf(&w.contract.Key, true, w.needsIDs), name{w.account.Caller, w.account.Hint})
	case len(l.Parts) > 1 && (l.ByKey || l.ByAccount && w.contract.KeyLeadsToAccount):
		n = w.countedAs(&w.contract.Key, true, w.needsIDs)
	}
	if n.hint != (caller.Hint{}) {
		h = w.holderOf(n)
	} else if h.Plan = w.request.Plan; !l.Global && w.usesAddress(l) {
		h.Address = w.clientAddress()
	}
	h.Combination = combination
	return withAccount(h, l, w.account)
}

// usesAddress reports whether the address is among what l counts this request by.
func (w *identity) usesAddress(l *rules.Limit) bool {
	for i := range l.Parts {
		if len(l.Parts) == 1 || w.countedAs(&l.Parts[i], true, false) == (name{}) {
			return true
		}
	}
	return false
}

func (w *identity) holderOf(n name) rules.Holder {
	h := rules.Holder{Key: n.id, Plan: w.request.Plan}
	switch r := w.request; {
	case !w.needsIDs:
	case r.Named:
		h.Alias = w.engine.aliasOf(r.Key)
	case w.respelledIn != nil && n.hint == w.respelled:
		h.Alias.Key = caller.Hash(w.respelledIn.AsSent(&r.Request))
	}
	return h
}

func (w *identity) clientAddress() netip.Addr {
	if w.hasAddress {
		return w.address
	}
	w.hasAddress = true
	e, r := w.engine, w.request
	if r.Named {
		w.address, _ = caller.ParseAddr(r.Key)
		return w.address
	}
	peer, network := r.peer(), &e.config.Network
	forwarded := rules.Values(r.Header, network.HeaderName())
	if len(forwarded) > 0 && (peer.IsPrivate() || peer.IsLoopback() || !peer.IsValid()) && !network.Trusts(peer) {
		e.proxyHint.Do(func() {
			e.config.Logger.Warn("all clients behind this proxy share one address's quota; if it is yours, name it in --trusted-proxies (in Go, WithTrustedProxies)",
				"proxy", caller.PeerName(peer), "ignored", network.HeaderName())
		})
	}
	w.address = network.Client(peer, forwarded)
	return w.address
}

// blocked returns the blocked caller behind a request, if there is one: its account, key
// or address, whatever its limits count by, or anything that they do count by.
func (w *identity) blocked(c *contract, limits []*rules.Limit) (_ caller.ID, blocked bool) {
	o := c.overrides
	if k := w.account; k != nil && o.blocked(&rules.Holder{Key: k.Caller}) {
		return k.Caller, true
	}
	if w.request.Named && w.stranger {
		if h := w.holderOf(w.namedKey()); o.blocked(&h) {
			return h.Key, true
		}
	}
	if !w.request.Named {
		key := w.valueOf(&c.Key, true, true)
		if h := w.holderOf(key); o.blocked(&h) {
			return key.id, true
		}
	}
	for _, l := range limits {
		n := w.under(l)
		if h := w.holderUnder(l, n); o.blocked(&h) || o.blocked(&rules.Holder{Key: h.Combination}) {
			return n.id, true
		}
	}
	if o.networks.Load() == 0 {
		return caller.ID{}, false
	}
	return c.config.Network.ID(w.clientAddress()), o.blocked(&rules.Holder{Address: w.clientAddress()})
}
