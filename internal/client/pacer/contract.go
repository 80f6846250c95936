package pacer

import (
	"cmp"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/metering"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// This file has all that the pacer reads from a policy's rules.

// A contract is a policy as a client follows it.
type contract struct {
	rules *rules.Rules
	// limits is indexed like the policy's. It has nil for a limit that cannot
	// refuse a well-behaved client: one in shadow, or one that counts only some answers.
	limits   []*limit
	counters store.Counters
	// costPaths are the places in answers that hold any limit's cost.
	costPaths *metering.Paths
}

// A limit is one of the policy's that requests spend.
type limit struct {
	name         string
	quota, burst int64
	rule         meter.Rule
	// costHeader names the header that gives a request's real cost, if one does.
	costHeader string
	// metered says that a request's real cost is known only from its answer.
	metered bool
	// inAnswer is set if that cost is in the answer's body.
	inAnswer *rules.Limit
	index    int // in the store; the counter that spreads its requests is next

	lastSpan atomic.Pointer[span]
}

// A route is what one request spends under a contract.
type route struct {
	spends []spend // shortest window first, and limits on requests in flight last
	// id is the same for requests that spend the same counters.
	id         store.Caller
	concurrent bool
	// byValue says that a limit which is left to the API counts a value in the body, which id includes.
	byValue bool
}

// A spend is a request's cost under one limit, and whose counter it goes to.
type spend struct {
	*limit
	caller store.Caller
	cost   int64
}

func newContract(r *rules.Rules, st store.Store) *contract {
	c := &contract{rules: r, limits: make([]*limit, len(r.Limits))}
	var stored []store.Limit
	var numbers []string
	var tokens bool
	for i, l := range r.Limits {
		// Only the API knows when an account's month begins, or that its plan lifts a limit, so its answers must tell of these.
		if l.Shadow || l.Selective() || l.StartsWithAccount || mayBeUnlimited(r, l) {
			continue
		}
		c.limits[i] = &limit{name: l.Name, quota: l.Quota, burst: l.Burst, rule: l.Rule, costHeader: l.CostHeader, metered: l.CostFrom != "", index: len(stored)}
		if l.ReadsAnswer() {
			c.limits[i].inAnswer = l
			numbers, tokens = append(numbers, l.CostPaths...), tokens || l.CountsTokens
		}
		stored = append(stored, c.limits[i].stored(r.Policy.Name, l.Window.String())...)
	}
	if st == nil {
		st = memstore.New(memstore.WithMaxCallers(8 * generation))
	}
	c.counters, c.costPaths = st.Bind(stored), metering.NewPaths(numbers, tokens)
	return c
}

// mayBeUnlimited reports whether l is so on any plan. Such a limit is in no header, so nothing would correct its quota.
func mayBeUnlimited(r *rules.Rules, l *rules.Limit) bool {
	for _, plan := range r.Policy.Plans {
		if plan[l.Name] == policy.Unlimited {
			return true
		}
	}
	return l.Quota == policy.Unlimited
}

// route returns what a request spends. It reuses the memory of spends.
func (c *contract) route(call *Request, spends []spend) route {
	r, found := call.HTTP, route{spends: spends[:0]}
	request := rules.RequestOf(r)
	if c.rules.IsUsagePath(request.Path) && request.Method == http.MethodGet {
		return found
	}
	matches := c.rules.Match(nil, &request)
	selected := c.rules.Select(matches)
	host := caller.Hash(originOf(r).host) // is part of every caller, since a store may serve several
	for _, l := range selected.Limits {
		followed := c.limits[l.Index] != nil
		if !followed && (l.Shadow || !l.ByBody) {
			continue
		}
		id := host
		for _, part := range l.Parts {
			switch part.Source {
			case rules.FromHeader, rules.FromQuery, rules.FromCookie, rules.FromPath:
				id = mix(id, caller.Hash(part.Read(&request, matches).Text))
			case rules.FromBody:
				id = mix(id, caller.Hash(bodyField(r, part.Name)))
			case rules.FromAddress, rules.FromNowhere: // the same for all of this client's requests
				if len(c.rules.Policy.Limits[l.Index].Per) == 0 {
					id = mix(id, store.Caller{}) // stored ids have an empty key where per is left out
				}
			default: // only the API can work it out, and the credential is the best stand-in
				id = mix(id, c.credential(r, &request))
			}
		}
		found.id = mix(mix(found.id, id), store.Caller{Lo: uint64(l.Index)})
		if !followed {
			found.byValue = true
			continue
		}
		cost := selected.CostOf(l)
		if selected.Estimates(l) {
			cost = reservation(call, l)
		}
		found.spends = append(found.spends, spend{c.limits[l.Index], id, cost})
		found.concurrent = found.concurrent || l.Rule.Algorithm == meter.Concurrent
	}
	// A window of zero wraps round, and so goes last.
	slices.SortStableFunc(found.spends, func(a, b spend) int { return cmp.Compare(uint64(a.rule.Window-1), uint64(b.rule.Window-1)) })
	return found
}

// credential names a request's key where the policy says that it is, or else where keys usually are.
func (c *contract) credential(r *http.Request, request *rules.Request) store.Caller {
	if key := c.rules.Key.Read(request, nil).Text; key != "" {
		return caller.Hash(key)
	}
	return dialect.Credential(r)
}

// mix combines hashes. It need not resist forgery: they are all the client's own.
// Shared stores hold its results, so it must not change.
func mix(a, b store.Caller) store.Caller {
	return store.Caller{Hi: a.Hi*31 + b.Hi | 0xff<<56, Lo: a.Lo*31 + b.Lo}
}
