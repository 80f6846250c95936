package policy

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Warnings yields what is allowed in a valid policy but is seldom meant, such as
// a route that costs more than a quota can ever hold. Each names its Field, and
// has no File, Line or Column.
func (p *Policy) Warnings() iter.Seq[Error] {
	return func(yield func(Error) bool) {
		more := true
		warn := func(at field, format string, args ...any) {
			more = more && yield(Error{Field: at.path, Message: fmt.Sprintf(format, args...)})
		}
		p.warnOfLikeNames(warn)
		p.warnOfCosts(warn)
	}
}

type warner func(at field, format string, args ...any)

func (p *Policy) warnOfLikeNames(warn warner) {
	first := map[string]string{}
	for _, l := range p.Limits {
		folded := strings.ToLower(l.Name)
		if other, ok := first[folded]; ok {
			warn(root.child("limits").child(l.Name), "differs from %s only in case, so people, and clients that ignore case in headers, will take one for the other", other)
		} else {
			first[folded] = l.Name
		}
	}
}

// warnOfCosts finds the quotas that are too small for a single request. A quota
// of 0 is left alone: it is the way to refuse everything.
func (p *Policy) warnOfCosts(warn warner) {
	dearest := p.dearestRoutes()
	limits := map[string]*Limit{}
	holds := func(limit string, size int64) bool {
		i, ok := dearest[limit]
		return !ok || size == 0 || size >= p.Routes[i].costUnder(limit)
	}
	tooSmall := func(at field, l *Limit, size int64) {
		if holds(l.Name, size) {
			return
		}
		i, outcome := dearest[l.Name], "are always refused"
		if l.Shadow {
			outcome = "would always be refused"
		}
		warn(at, "%d can never hold the cost of %s, which is %d, so those requests %s under it", size, root.child("routes").item(i).path, p.Routes[i].costUnder(l.Name), outcome)
	}
	for i := range p.Limits {
		l, at := &p.Limits[i], root.child("limits").child(p.Limits[i].Name)
		switch {
		case l.Algorithm == Concurrent || len(l.CountStatus) > 0: // each request counts as 1
		case l.Burst > 0: // which is the bucket's size at any quota
			tooSmall(at.child("burst"), l, l.Burst)
		default:
			tooSmall(at.child("quota"), l, l.Quota)
			limits[l.Name] = l
		}
	}
	replaced := func(list field, quotas Quotas) {
		for _, name := range slices.Sorted(maps.Keys(quotas)) {
			if l := limits[name]; l != nil {
				tooSmall(list.child(name), l, quotas[name])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Plans)) {
		replaced(root.child("plans").child(name), p.Plans[name])
	}
	var short []string // naming each of very many callers would take as much memory as the policy
	for id, terms := range p.Callers {
		for limit, quota := range terms.Quotas {
			if !holds(limit, quota) {
				short = append(short, id)
				break
			}
		}
	}
	slices.Sort(short)
	for _, id := range short {
		replaced(root.child("callers").child(id).child("quotas"), p.Callers[id].Quotas)
	}
}

// dearestRoutes returns, by limit, the index of the first route of the highest
// cost among those that meet it.
func (p *Policy) dearestRoutes() map[string]int {
	dearest := map[string]int{}
	consider := func(limit string, i int) {
		if other, ok := dearest[limit]; !ok || p.Routes[i].costUnder(limit) > p.Routes[other].costUnder(limit) {
			dearest[limit] = i
		}
	}
	for i, route := range p.Routes {
		for _, name := range route.Limits {
			consider(name, i)
		}
	}
	for _, l := range p.Limits {
		if _, named := dearest[l.Name]; !named {
			for i := range p.Routes {
				consider(l.Name, i)
			}
		}
	}
	return dearest
}
