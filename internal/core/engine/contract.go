package engine

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/metering"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// A contract is a policy's rules, bound to a store's counters. It never changes.
type contract struct {
	*rules.Rules
	config    *Config
	overrides *overrides
	counters  store.Counters
	// local is those counters if they are in this process's memory, and else nil.
	local *inmem.Counters
	// source is nil unless keys lead to accounts and the traffic is live.
	source account.Source
	// limits is indexed by store.Charge.Limit: the policy's limits, and then each
	// again for its counters of preflights. The gates' own counters come after those.
	limits []*rules.Limit
	gates  []*gate // by the limit's index; nil unless it blocks unknown requests
	// withoutHTTP is what a request meets that has only a name: the limits that no
	// route names, except those that count only some answers.
	withoutHTTP rules.Selection
	// usual is from [Engine.listUsual].
	usual       []store.Charge
	begunAfresh []string
	// usageCounter is the index of the counter of questions at usage_path.
	usageCounter int
	// meters says that some limit needs more than a request's head.
	meters      bool
	answerPaths *metering.Paths
	// warnedUnmetered is when each limit's unmetered answers were last logged, in Unix seconds.
	warnedUnmetered []atomic.Int64
	// marks binds the counters of open reservations when the first is made.
	marks func() store.Counters

	// These are false where settling, finishing and the search for alerts have nothing to do.
	settles, hasSlots, alerts bool
	// records says that requests go to history or to the decision log.
	records bool
	// watched says that a hook or the alerts are told of decisions.
	watched bool
	// byHint says that only the store needs a caller's ID, and only for a new one.
	byHint bool
	// byNameAlone says that every limit counts a Named request under the hash of its name.
	byNameAlone bool
}

func newContract(r *rules.Rules, source account.Source, config *Config) *contract {
	p := r.Policy
	c := &contract{Rules: r, source: source, config: config, gates: make([]*gate, len(p.Limits))}
	c.limits = slices.Concat(c.Limits, c.Limits)
	c.withoutHTTP = rules.Selection{Limits: slices.DeleteFunc(slices.Clone(c.Unrouted.Limits), (*rules.Limit).Selective), Cost: 1}

	var stored []store.Limit
	for _, l := range c.Limits {
		stored = append(stored, storedLimit(p.Name, l))
	}
	for _, l := range stored {
		stored = append(stored, store.Limit{Key: l.Key + " preflight", Group: l.Group + " preflight", Rule: l.Rule})
	}
	c.records = config.History != 0 || config.Log != nil
	needsID := len(p.Callers) > 0 || c.records
	for i, l := range c.Limits {
		if l.BlocksUnknown {
			c.gates[i], stored = newGate(p, l, stored)
		}
		needsID = needsID || l.BlocksUnknown || l.BlocksCounted
		c.settles = c.settles || len(p.Key.InvalidStatus)+len(l.CountStatus)+len(l.RefundStatus)+len(l.CostFrom) > 0
		c.hasSlots = c.hasSlots || l.Algorithm == policy.Concurrent
		c.alerts = c.alerts || config.Alerts && len(l.AlertAt) > 0
	}
	if p.UsagePath != "" {
		c.usageCounter, stored = len(stored), append(stored, usageCounter(p.Name))
	}
	c.meters, c.answerPaths, c.warnedUnmetered = slices.ContainsFunc(c.Limits, isMetered), answerPaths(c.Limits), make([]atomic.Int64, len(c.Limits))
	c.marks = sync.OnceValue(func() store.Counters { return marks(p.Name, config.Store) })
	c.watched = config.Hook != nil || c.alerts
	c.counters = config.Store.Bind(stored)
	c.local, _ = c.counters.(*inmem.Counters)
	c.byHint = c.local != nil && !needsID
	c.byNameAlone = !c.KeyLeadsToAccount && !slices.ContainsFunc(c.withoutHTTP.Limits, func(l *rules.Limit) bool { return l.Global || l.OnlyAddress })
	return c
}

// storedLimit describes a limit to a store. The key holds all that gives a count
// its meaning and nothing else, so usage survives any other change. Stores save
// it: its form must stay as it is.
func storedLimit(namespace string, l *rules.Limit) store.Limit {
	var parts []string
	for _, p := range l.Parts {
		parts = append(parts, p.String())
	}
	per := strings.Join(parts, ",")
	window := fmt.Sprintf("%dms", l.Rule.Window/1000)
	if l.Rule.Calendar != 0 {
		window = [...]string{meter.Day: "day", meter.Week: "week", meter.Month: "month"}[l.Rule.Calendar] + "@" + l.Rule.Zone.String()
	}
	if l.Rule.OwnStart {
		window += "+account"
	}
	return store.Limit{
		Key:   fmt.Sprintf("%q %s %s %s %s", namespace, l.Name, l.Algorithm, window, per),
		Group: group(namespace, per, l.Routes, l.Algorithm == policy.Concurrent, l.Selective()),
		Rule:  l.Rule,
	}
}

func group(namespace, per string, routes []int, concurrent, selective bool) string {
	return fmt.Sprint(namespace, " ", per, routes, concurrent, selective)
}

// keyGroup is the group of the limits that count all of a key's requests.
func keyGroup(namespace string) string {
	return group(namespace, string(policy.PerKey), nil, false, false)
}

// grant returns a holder's quota under l, overrides included.
func (c *contract) grant(l *rules.Limit, h *rules.Holder) rules.Grant {
	if h.Account != (caller.ID{}) {
		h.AccountOverride = c.overrides.find(&rules.Holder{Key: h.Account})
	}
	if h.Combination != (caller.ID{}) {
		h.CombinationOverride = c.overrides.find(&rules.Holder{Key: h.Combination})
	}
	return c.Grant(l, h, c.overrides.find(h))
}

// prepare makes c what a request of this cost asks of the limit.
func prepare(c *store.Charge, l *rules.Limit, who name, quota, cost int64) {
	c.Limit, c.Caller, c.Hint = l.Index, who.id, who.hint
	c.Quota, c.Burst, c.Cost, c.Delta, c.Ticket, c.Start = quota, l.Burst, l.Cost(cost), 0, 0, 0
	c.Mode, c.CountRefused, c.Charged = store.Enforce, l.CountRejected, false
	if quota == policy.Unlimited {
		c.Mode, c.Burst = store.Shadow, 0
	} else if l.Shadow {
		c.Mode = store.Shadow
	}
}
