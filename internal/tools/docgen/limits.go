package docgen

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
)

// A limit is one that callers can see.
type limit struct {
	*rules.Limit
	// CostFrom is spelt as the policy has it.
	CostFrom string
	About    string
	// Kind is the algorithm's name.
	Kind   string
	Length time.Duration
	// Calendar is "day", "week" or "month" for a window that follows the calendar in Zone.
	Calendar, Zone string
	// Who lists what the limit is counted by.
	Who []term
	// General holds if no route names the limit, and Weighted if a request can cost other than 1.
	General, Weighted bool
	// DearestCost is the highest cost of a route that meets the limit.
	DearestCost int64
	PlanQuotas  []int64
}

func publicLimits(r *rules.Rules, language string) (public limits) {
	for _, l := range r.Limits {
		if !l.Shadow {
			public = append(public, newLimit(r, l, language))
		}
	}
	return public
}

func newLimit(r *rules.Rules, source *rules.Limit, language string) *limit {
	l := &limit{
		Limit: source, CostFrom: strings.TrimPrefix(r.Policy.Limits[source.Index].CostFrom, "header."),
		About: source.Description.In(language), Kind: source.Algorithm.String(), Length: source.Window.Duration(),
		Calendar: [...]string{policy.Day: "day", policy.Week: "week", policy.Month: "month"}[source.Rule.Calendar],
		Zone:     source.Timezone.String(), General: len(source.Routes) == 0, DearestCost: 1,
	}
	for _, part := range l.Per {
		kind, name, _ := strings.Cut(string(part), ".")
		l.Who = append(l.Who, term{Kind: kind, Name: name})
	}
	for i := range r.Policy.Routes {
		if route := r.Route(i); slices.Contains(route.Limits, source) {
			l.DearestCost = max(l.DearestCost, route.CostOf(source))
		}
	}
	l.Weighted = l.DearestCost > 1 || l.CostFrom != ""
	return l
}

// Only returns the kind of the one thing that the limit is counted by, or "" for a combination.
func (l *limit) Only() string {
	if len(l.Who) > 1 {
		return ""
	}
	return l.Who[0].Kind
}

func (l *limit) countsBy(kinds ...string) bool {
	return slices.ContainsFunc(l.Who, func(t term) bool { return slices.Contains(kinds, t.Kind) })
}

// Unlimited reports whether the limit's own quota refuses nothing.
func (l *limit) Unlimited() bool { return l.Quota == policy.Unlimited }

// A price is a row of a limit's table of prices. Its Model is empty for all others.
type price struct{ Model, Input, Cached, Output string }

// PriceList returns that table.
func (l *limit) PriceList() (list []price) {
	row := func(model string) price {
		p, text := l.PriceOf(model), func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
		return price{model, text(p.Input), text(p.Cached), text(p.Output)}
	}
	for _, model := range slices.Sorted(maps.Keys(l.Prices)) {
		if model != "*" {
			list = append(list, row(model))
		}
	}
	return append(list, row(""))
}

// DividesDay reports whether fixed windows start at the same times every day.
func (l *limit) DividesDay() bool { return day%l.Length == 0 }

// limits is a list whose methods answer the templates' questions.
type limits []*limit

func (ls limits) where(keep func(*limit) bool) (kept limits) {
	for _, l := range ls {
		if keep(l) {
			kept = append(kept, l)
		}
	}
	return kept
}

// among returns the limits that a selection has.
func (ls limits) among(s rules.Selection) limits {
	return ls.where(func(l *limit) bool { return slices.Contains(s.Limits, l.Limit) })
}

// Names returns the limits' names.
func (ls limits) Names() (names []string) {
	for _, l := range ls {
		names = append(names, l.Name)
	}
	return names
}

// Described returns the limits that have a description.
func (ls limits) Described() limits { return ls.where(func(l *limit) bool { return l.About != "" }) }

// Of returns the limits of the named algorithms.
func (ls limits) Of(kinds ...string) limits {
	return ls.where(func(l *limit) bool { return slices.Contains(kinds, l.Kind) })
}

// By returns the limits that are counted, at least in part, by one of these kinds of term.
func (ls limits) By(kinds ...string) limits {
	return ls.where(func(l *limit) bool { return l.countsBy(kinds...) })
}

// ByAddress returns the limits that everyone at one address spends together.
func (ls limits) ByAddress() limits {
	return ls.where(func(l *limit) bool { return l.Weighs() && l.OnlyAddress })
}

// Planned returns the limits that some plan changes.
func (ls limits) Planned() limits {
	return ls.where(func(l *limit) bool {
		return slices.ContainsFunc(l.PlanQuotas, func(quota int64) bool { return quota != l.Quota })
	})
}

// Ordinary returns the limits that requests spend their cost of.
func (ls limits) Ordinary() limits { return ls.where((*limit).Weighs) }

// Weighted returns the limits that count units and not requests.
func (ls limits) Weighted() limits { return ls.where(func(l *limit) bool { return l.Weighted }) }

// Selective returns the limits that count only some answers.
func (ls limits) Selective() limits {
	return ls.where((*limit).Selective)
}

// Brakes returns the limits that refuse after the API has answered.
func (ls limits) Brakes() limits { return ls.where(func(l *limit) bool { return l.BlocksCounted }) }

// CountingRefusals returns the limits that a request spends even if it is kept from the API.
func (ls limits) CountingRefusals() limits {
	return ls.where(func(l *limit) bool { return l.CountRejected && !l.BlocksCounted })
}

// ForgivingBadKeys returns the limits that give back a request with a bad key.
func (ls limits) ForgivingBadKeys() limits {
	return ls.where(func(l *limit) bool { return l.Weighs() && !l.OnlyAddress })
}

// TooSmall returns the limits that some request can never fit, on some plan.
func (ls limits) TooSmall() limits {
	return ls.where(func(l *limit) bool {
		least := slices.Min(append([]int64{l.Quota}, l.PlanQuotas...))
		return l.Size(least) < l.DearestCost
	})
}

// A group is the limits that one sentence describes, and the first of them.
type group struct {
	*limit
	// Names is empty if the group has every limit.
	Names []string
}

// ByWindow groups the limits whose windows work alike.
func (ls limits) ByWindow() []group {
	return ls.groups(func(l *limit) string {
		return fmt.Sprintln(l.Kind, l.Length, l.Calendar, l.Zone, l.Burst, l.StartsWithAccount)
	})
}

// ByWho groups the limits that are counted by the same things.
func (ls limits) ByWho() []group {
	return ls.groups(func(l *limit) string { return fmt.Sprint(l.Who) })
}

func (ls limits) groups(key func(*limit) string) (groups []group) {
	for _, l := range ls {
		i := slices.IndexFunc(groups, func(g group) bool { return key(g.limit) == key(l) })
		if i < 0 {
			i, groups = len(groups), append(groups, group{limit: l})
		}
		groups[i].Names = append(groups[i].Names, l.Name)
	}
	if len(groups) == 1 {
		groups[0].Names = nil
	}
	return groups
}
