package engine

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/history"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

const (
	// longWindow is the shortest that history keeps by itself.
	longWindow = 24 * 60 * 60 * meter.Second
	// maxLogged bounds each text that a client can put in the decision log.
	maxLogged = 128
)

// A trail is what history and the decision log need of a request after it has gone.
type trail struct {
	history.Request
	grants  []rules.Grant // by the limit's index
	key     caller.ID     // zero if there is none
	blocked caller.ID     // whose block it was, if there was one
	// Only the decision log has these.
	address                       netip.Addr
	method, host, plan, requestID string
}

func (t *trail) noteGrant(l *rules.Limit, g rules.Grant) {
	if l.Index >= len(t.grants) {
		t.grants = append(t.grants, make([]rules.Grant, l.Index+1-len(t.grants))...)
	}
	t.grants[l.Index] = g
}

// startRecord notes what is known of a request that has been decided. A refusal
// is recorded at once, since front ends need not finish one, and any other by Finish.
func (x *Exchange) startRecord(ctx context.Context, r *Request, who *identity) {
	gaveUp := x.err != nil && ctx.Err() != nil
	malformed := x.failure != nil && x.failure != &blockedReply && x.failure != &unavailableReply
	if r.Peek || gaveUp || malformed || x.refused && r.Patient {
		return
	}
	t := &x.trail
	if t.At = x.now; len(x.charges) == 0 {
		t.At = time.Now().UnixMicro()
	}
	t.key, t.Account, t.Route, t.Amends = who.keyID(), history.Account{}, "", false
	t.Given = x.engine.givenTo(r, x.account)
	switch k := x.account; {
	case k != nil:
		t.Sender, t.Account = history.Who{ID: k.Caller, Class: history.Lasting}, history.Account{ID: k.ID, Name: k.Name, Plan: k.Plan}
	case t.key != caller.ID{}:
		t.Sender = history.Who{ID: t.key, Class: history.Keys}
	default:
		t.Sender = history.Who{ID: who.orAddress(name{}).id, Class: history.Brief}
	}
	for i := 0; i < len(who.matches) && t.Route == ""; i++ {
		t.Route = who.matches[i].Pattern()
	}
	if x.contract.config.Log != nil {
		t.address, t.method, t.host, t.plan = who.clientAddress(), r.Method, r.Host, cmp.Or(t.Account.Plan, r.Plan)
		t.requestID = rules.First(r.Header, "X-Request-Id")
	}
	if x.recording = true; x.refused {
		x.record()
	}
}

// keyID names the request's key, unless it has none or the account source has disowned it.
func (w *identity) keyID() caller.ID {
	switch {
	case w.stranger, !w.contract.HasKey && !w.request.Named:
		return caller.ID{}
	case !w.request.Named:
		return w.valueOf(&w.contract.Key, true, true).id
	case w.request.Key == "", !w.contract.HasKey && w.clientAddress().IsValid():
		return caller.ID{}
	default:
		return w.namedKey().id
	}
}

// record hands a request that has ended to history and to the decision log.
func (x *Exchange) record() {
	t, config := &x.trail, x.contract.config
	x.recording, t.Uses, t.Outcome = false, t.Uses[:0], x.outcome()
	if config.Log != nil && (config.Log.All || t.Outcome != history.Admitted) {
		config.Log.Add(x.logLine())
	}
	if book := x.engine.history; book != nil {
		if t.Outcome == history.WasBlocked {
			t.Uses = append(t.Uses, history.Use{Who: x.whoIs(t.blocked, nil), Limit: history.Blocked, Refused: true, Origin: rules.ByOverride.String()})
		}
		for i := range x.charges {
			x.recordCharge(&x.charges[i])
		}
		for i := range x.passages {
			if p := &x.passages[i]; p.counted && p.retryAt == 0 { // any other is among the charges
				u := x.startUse(&p.charge)
				u.Used, u.Window = 1, x.windowOf(&p.charge, 0)
			}
		}
		if x.keyWasRejected() && t.Sender.Class == history.Keys {
			t.Sender.ID = history.Others
		}
		book.Add(&t.Request)
	}
}

// amendRecord tells history what settling has changed of a reservation, which it has had since it was admitted.
func (x *Exchange) amendRecord(r *reservation) {
	t := &x.trail
	t.Request = history.Request{At: cmp.Or(r.At, time.Now().UnixMicro()), Uses: t.Uses[:0], Amends: true}
	for _, held := range r.Charges {
		at := slices.IndexFunc(x.charges, func(c store.Charge) bool { return x.limitOf(&c).Name == held.Limit })
		if at < 0 {
			continue
		}
		first := len(t.Uses)
		x.recordCharge(&x.charges[at])
		u := &t.Uses[first]
		u.Passed, u.Used, u.Estimated = false, u.Used-held.Cost, u.Estimated-min(max(held.Estimated, 0), held.Cost)
	}
	x.engine.history.Add(&t.Request)
}

func (x *Exchange) outcome() history.Outcome {
	switch {
	case x.failure == &blockedReply:
		return history.WasBlocked
	case x.failure != nil:
		return history.Unavailable
	case x.refused:
		return history.Refused
	case slices.ContainsFunc(x.charges, func(c store.Charge) bool { return c.Refused }):
		return history.ShadowRefused
	default:
		return history.Admitted
	}
}

// keyWasRejected reports whether the API has said that the key is none of its own.
// Under a policy that does not say how, that is a 401.
func (x *Exchange) keyWasRejected() bool {
	return x.account == nil && !x.trail.Amends && (x.badKey || x.status == 401 && len(x.contract.Policy.Key.InvalidStatus) == 0)
}

// whoIs says how the history of a counter's caller is kept. l is nil for a block.
func (x *Exchange) whoIs(id caller.ID, l *rules.Limit) history.Who {
	switch {
	case id == caller.Everyone, x.account != nil && id == x.account.Caller:
		return history.Who{ID: id, Class: history.Lasting}
	case !id.IsHash():
		return history.Who{ID: id, Class: history.Brief}
	case l != nil && l.OfAccount() && x.keyWasRejected():
		return history.Who{ID: history.Others, Class: history.Keys}
	case l != nil && slices.ContainsFunc(l.Parts, isPersonal):
		return history.Who{ID: id, Class: history.Brief}
	default:
		return history.Who{ID: id, Class: history.Keys}
	}
}

// isPersonal reports whether p's values are likely to be people's, and no customers'.
func isPersonal(p rules.Part) bool {
	return p.Source == rules.FromAddress || p.Source == rules.FromBody || p.Source == rules.FromClaim
}

func (x *Exchange) startUse(c *store.Charge) *history.Use {
	t, l := &x.trail, x.limitOf(c)
	t.Uses = append(t.Uses, history.Use{Who: x.whoIs(c.Caller, l), Limit: l.Name, Shadow: l.Shadow, Quota: c.Quota})
	return &t.Uses[len(t.Uses)-1]
}

func (x *Exchange) recordCharge(c *store.Charge) {
	t, l := &x.trail, x.limitOf(c)
	isPreflight := c.Limit != l.Index // its counter is not the caller's use
	if isPreflight && !c.Refused {
		return
	}
	u := x.startUse(c)
	u.Passed, u.Refused, u.Count = !x.refused && !c.Refused, c.Refused, c.Used
	if c.Refused {
		u.Origin, u.Plan = t.grants[l.Index].From.String(), t.grants[l.Index].Plan
	}
	if isPreflight || l.Algorithm == policy.Concurrent {
		return
	}
	u.Used, u.Estimated = x.spent(c)
	u.Until, u.Window = c.Reset, x.windowOf(c, cmp.Or(c.Ticket, c.Reset))
	if l.Algorithm.UsesAux() {
		u.Until = t.At + l.Rule.Window
	}
	// A cost that came in after its window's end was charged to the next one.
	if c.Delta > 0 && c.Reset != c.Ticket && !l.Algorithm.UsesAux() {
		late := history.Use{Who: u.Who, Limit: u.Limit, Window: x.windowOf(c, c.Reset), Used: c.Delta, Estimated: min(u.Estimated, c.Delta), Count: u.Count, Until: u.Until, Quota: u.Quota}
		u.Used, u.Estimated = u.Used-late.Used, u.Estimated-late.Estimated
		t.Uses = append(t.Uses, late)
	}
}

// windowOf returns a charge's window, if that is a long one. end is what the store said of
// it, or zero. Sliding windows and buckets have none, and are kept by the clock's.
func (x *Exchange) windowOf(c *store.Charge, end int64) history.Window {
	rule := &x.limitOf(c).Rule
	switch {
	case rule.Window < longWindow && rule.Calendar == 0:
		return history.Window{}
	case rule.Algorithm == policy.Anchored && (end == 0 || !c.Charged && c.Used == 0): // none has begun
		return history.Window{}
	case end == 0 || rule.Algorithm.UsesAux():
		_, end = rule.SpanFrom(c.Start, x.trail.At)
	}
	return history.Window{End: end, Rule: rule, Offset: c.Start}
}

// logLine describes the request for the decision log.
func (x *Exchange) logLine() *history.Decision {
	t := &x.trail
	// A part of a string would keep the request's whole head in memory while the line waits.
	clip := func(text string) string { return strings.Clone(text[:min(len(text), maxLogged)]) }
	d := &history.Decision{
		Time: time.UnixMicro(t.At).UTC(), Caller: x.NameOf(t.Sender.ID), Account: t.Account.ID, Plan: clip(t.plan),
		Address: cmp.Or(t.address, netip.IPv6Unspecified()).String(), Method: clip(t.method), Host: clip(t.host), Route: t.Route,
		RequestID: clip(t.requestID), Outcome: t.Outcome.String(), Status: x.status,
	}
	if x.account != nil && t.key != (caller.ID{}) {
		d.KeyID = t.key.String()
	}
	_, c := x.Binding()
	if t.Outcome == history.ShadowRefused {
		c = &x.charges[slices.IndexFunc(x.charges, func(c store.Charge) bool { return c.Refused })]
	} else if c == nil && len(x.charges) > 0 { // no limit shows to the caller
		c = &x.charges[0]
	}
	if c != nil {
		d.Limit, d.Used, d.Quota = x.limitOf(c).Name, c.Used, c.Quota
	}
	return d
}
