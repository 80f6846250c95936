package docgen

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// exampleTime is partway through every usual window, so that waits look like real ones.
var exampleTime = time.Date(2027, time.March, 10, 10, 20, 37, 0, time.UTC)

// An example is the engine's refusal of a caller who has used up Limit.
type example struct{ Limit, Response string }

// refuse returns a refusal under p, or nil if it finds no request that meets a limit.
func refuse(p *policy.Policy, public limits, hs headers) (*example, error) {
	anonymous := *p
	anonymous.Callers = nil
	st := &spentStore{Store: memstore.New(memstore.WithClock(func() time.Time { return exampleTime })), policy: p}
	defer st.Close()
	e, err := engine.New(&anonymous, engine.Config{Store: st, Offline: true})
	if err != nil {
		return nil, err
	}
	defer e.Close()

	for r := range sampleRequests(p.Routes) {
		explained, _ := e.Rules().Explain(&r.Request)
		met := public.where(func(l *limit) bool { return slices.Contains(explained.Limits, e.Rules().Limit(l.Name)) })
		if met = met.where(func(l *limit) bool { return !l.Unlimited() }); len(met) == 0 {
			continue
		}
		spent := st.spend(met, func(l *limit) int64 { return explained.CostOf(l.Limit) })
		ctx, x := context.Background(), new(engine.Exchange)
		if e.Admit(ctx, r, x); !x.Refused() && spent.BlocksCounted {
			x.Settle(ctx, firstStatus(spent.CountStatus), nil)
		}
		if !x.Refused() && spent.BlocksUnknown { // the first is let through
			x.Finish(ctx)
			e.Admit(ctx, r, x)
		}
		reply := x.Render(nil)
		defer x.Finish(ctx)
		return &example{spent.Name, responseText(reply, hs)}, nil
	}
	return nil, nil
}

func firstStatus(set policy.Statuses) int {
	if set[0] < 10 {
		return set[0] * 100
	}
	return set[0]
}

func responseText(reply engine.Reply, hs headers) string {
	lines := []string{strings.TrimSpace(fmt.Sprint("HTTP/1.1 ", reply.Status, " ", http.StatusText(reply.Status)))}
	for _, f := range reply.Fields {
		lines = append(lines, hs.spell(f.Name)+": "+f.Value)
	}
	return strings.Join(lines, "\n") + "\n\n" + reply.Body
}

var wildcard = regexp.MustCompile(`\{[^}]*\}|\*`)

// sampleRequests yields a plain GET, and then requests that fit each route.
func sampleRequests(sources []policy.Route) iter.Seq[*engine.Request] {
	or := func(values []string, fallback ...string) []string {
		if len(values) == 0 {
			return fallback
		}
		return values
	}
	return func(yield func(*engine.Request) bool) {
		for _, r := range slices.Concat([]policy.Route{{}}, sources) {
			for _, method := range or(r.Methods, "GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS") {
				for _, host := range or(r.Hosts, "api.example") {
					for _, path := range or(r.Paths, "/{any}", "/") {
						if !yield(&engine.Request{
							Method: strings.ToUpper(method), Host: wildcard.ReplaceAllString(host, "x"),
							Path: wildcard.ReplaceAllString(path, "x"), Peer: netip.MustParseAddr("192.0.2.1"),
						}) {
							return
						}
					}
				}
			}
		}
	}
}

// A spentStore has counters that start partly used: a quota can be too large to
// spend one request at a time.
type spentStore struct {
	store.Store
	counters store.Counters
	policy   *policy.Policy
	used     map[string]int64
}

// spend acts as if requests of this cost had been sent until one limit ran out, and returns it.
func (s *spentStore) spend(met limits, cost func(*limit) int64) *limit {
	if ordinary := met.Ordinary(); len(ordinary) > 0 {
		met = ordinary
	} else {
		met = met[:1]
	}
	requests := func(l *limit) int64 { return l.Size(l.Quota) / cost(l) }
	first := slices.MinFunc(met, func(a, b *limit) int {
		return cmp.Or(cmp.Compare(requests(a), requests(b)), cmp.Compare(a.Size(a.Quota), b.Size(b.Quota)))
	})
	s.used = map[string]int64{}
	for _, l := range met {
		s.used[l.Name] = requests(first) * cost(l)
	}
	return first
}

func (s *spentStore) Bind(bound []store.Limit) store.Counters {
	s.counters = s.Store.Bind(bound)
	return s
}

func (s *spentStore) Decide(ctx context.Context, charges []store.Charge) (int64, error) {
	for _, c := range charges {
		if c.Limit >= len(s.policy.Limits) {
			continue
		}
		name := s.policy.Limits[c.Limit].Name
		c.Mode, c.Delta = store.Adjust, s.used[name]
		delete(s.used, name)
		if _, err := s.counters.Decide(ctx, []store.Charge{c}); err != nil {
			return 0, err
		}
	}
	return s.counters.Decide(ctx, charges)
}

func (s *spentStore) Heaviest(limit, n int) []store.Caller { return s.counters.Heaviest(limit, n) }
