package engine

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// usageRate is how often in a second one caller may ask at the policy's usage_path.
const usageRate = 50

// usageCounter counts those questions.
func usageCounter(namespace string) store.Limit {
	key := namespace + " usage_path"
	return store.Limit{Key: key, Group: key, Rule: meter.Rule{Algorithm: meter.Fixed, Window: meter.Second}}
}

// A usageAnswer is the body of the reply at usage_path.
type usageAnswer struct {
	Account string                `json:"account,omitempty"`
	Plan    string                `json:"plan,omitempty"`
	Limits  map[string]limitUsage `json:"limits"`
}

// A limitUsage has no Quota or Remaining if it is unlimited.
type limitUsage struct {
	Quota     *int64 `json:"quota"`
	Used      int64  `json:"used"`
	Remaining *int64 `json:"remaining"`
	ResetAt   int64  `json:"reset_at"`
}

var tooCuriousReply = Reply{
	Status: http.StatusTooManyRequests,
	Fields: []Field{{"Content-Type", plainText}, {"Retry-After", "1"}},
	Body:   "Ask for your usage less often.\n",
}

// Answered reports whether the engine's reply is no refusal, but its answer at the policy's usage_path.
func (x *Exchange) Answered() bool {
	return x.failure != nil && x.failure.Status < http.StatusBadRequest
}

// asksUsage reports whether r is the engine's own to answer.
func (c *contract) asksUsage(r *Request) bool {
	if c.Policy.UsagePath == "" || r.Named || r.ForAPI {
		return false
	}
	path := r.Path
	if r.source != nil {
		path = r.source.URL.Path
	}
	return c.IsUsagePath(path) &&
		(r.Method == http.MethodGet || r.Method == http.MethodHead || isPreflight(r) && c.allowedOrigin(r) != "")
}

// answerUsage tells a caller where it stands under each limit that it may see, and charges none of them.
func (x *Exchange) answerUsage(ctx context.Context, r *Request, who *identity) {
	c := x.contract
	x.origin, who.needsIDs = c.allowedOrigin(r), true
	if r.Method == http.MethodOptions {
		asked := strings.Join(rules.Values(r.Header, "Access-Control-Request-Headers"), ", ")
		x.fail(&Reply{Status: http.StatusNoContent, Fields: []Field{{"Access-Control-Allow-Headers", asked}}}, nil)
		return
	}
	limits := slices.DeleteFunc(slices.Clone(c.Limits), func(l *rules.Limit) bool { return l.Shadow || l.Selective() || !who.knows(l) })
	if (c.HasAccounts || r.Account != nil) && !x.findAccount(ctx, who, limits) {
		return
	}
	answer := usageAnswer{Account: x.accountID(), Limits: map[string]limitUsage{}}
	looks := make([]store.Charge, len(limits), len(limits)+1)
	for i, l := range limits {
		n := who.under(l)
		h := who.holderUnder(l, n)
		grant := c.grant(l, &h)
		if grant.Exempt {
			grant.Quota = policy.Unlimited
		}
		if answer.Plan == "" && !l.Global {
			answer.Plan = c.PlanOf(&h, c.overrides.find(&h))
		}
		prepare(&looks[i], l, n, grant.Quota, 1)
		looks[i].Mode, looks[i].Start = store.Adjust, monthStart(l, x.account)
	}
	asker := who.orAddress(who.countedAs(&c.Key, false, true))
	if x.account != nil && asker.hint == (caller.Hint{}) {
		asker = name{x.account.Caller, x.account.Hint}
	}
	if who.ambiguous != nil {
		x.fail(ambiguousReply(who.ambiguous), nil)
		return
	}
	if x.block(who, &rules.Selection{Limits: limits}) {
		return
	}
	looks = append(looks, store.Charge{Limit: c.usageCounter, Caller: asker.id, Hint: asker.hint, Quota: usageRate, Cost: 1})
	if _, err := x.ask(ctx, looks, ""); err != nil {
		x.fail(&unavailableReply, err)
		return
	}
	if !store.Admitted(looks) {
		x.fail(&tooCuriousReply, nil)
		return
	}
	for i, l := range limits {
		look := &looks[i]
		u := limitUsage{Used: look.Used, ResetAt: meter.CeilSeconds(look.Reset)}
		if look.Quota != policy.Unlimited {
			u.Quota, u.Remaining = &look.Quota, new(look.Remaining())
		}
		answer.Limits[l.Name] = u
	}
	body, _ := json.Marshal(answer) // plain types cannot fail
	x.fail(&Reply{http.StatusOK, []Field{{"Content-Type", "application/json"}, {"Cache-Control", "no-store"}}, string(body) + "\n"}, nil)
}

// knows reports whether the request says enough to find its caller's counter under l.
// A limit that counts by a path's segment, say, has one for each.
func (w *identity) knows(l *rules.Limit) bool {
	return !slices.ContainsFunc(l.Parts, func(p rules.Part) bool {
		return p.OfRequest() && w.valueOf(&p, true, false) == name{}
	})
}
