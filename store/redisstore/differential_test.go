package redisstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

const longestWindow = 3660 * 24 * 3600 * meter.Second

// TestScriptEqualsMeter sends random batches to the script, and compares what it
// stores with what store.Apply makes of the same requests, and with what the node remembers.
func TestScriptEqualsMeter(t *testing.T) {
	url := redistest.Start(t).URL
	for seed := range uint64(150) {
		var clock storetest.Clock
		s := openOn(t, url, clock.Now)
		g := newGenerator(seed)
		c := s.Bind(g.limits).(*counters)
		want := make([]store.State, len(g.limits))
		for step := range 30 {
			clock.Advance(g.wait())
			if back := s.clock.latest.Load() - clock.Now().UnixMicro(); back >= longestHold { // a jump has its own test
				clock.Advance(time.Duration(back-longestHold+1) * time.Microsecond)
			}
			var batch []*request
			var expected [][]store.Charge
			size := 1 + g.IntN(3)
			if step == 20 {
				size = 2 * recentTerms // so that terms are both shared and sent again
			}
			for range size {
				charges := g.request()
				batch, expected = append(batch, c.newRequest(slices.Clone(charges))), append(expected, charges)
				batch[0].audit = step%3 == 0 // what the node remembers must change nothing
				g.model(charges, want, s.clock.held(clock.Now().UnixMicro()))
			}
			s.send(batch)
			for i, r := range batch {
				if r.err != nil || !slices.EqualFunc(r.charges, expected[i], func(a, b store.Charge) bool { return a.Reading == b.Reading }) {
					t.Fatalf("seed %d, step %d: %v\n got %+v\nwant %+v", seed, step, r.err, r.charges, expected[i])
				}
			}
			for i, limit := range g.limits {
				value := stored(t, c, i)
				if e, _ := s.memory.get(counterID{limit: c.ids[i]}); e.value != value && e.value.End > s.clock.latest.Load() {
					t.Fatalf("seed %d, step %d, %+v: stored %+v, but remembered %+v", seed, step, limit.Rule, value, e.value)
				}
				if got := stateOf(value, &limit.Rule); got != want[i] {
					t.Fatalf("seed %d, step %d, %+v: stored %+v, want %+v after %+v", seed, step, limit.Rule, got, want[i], expected)
				}
			}
		}
		s.Close()
	}
}

// stored returns the value in Redis of a limit's only counter, which must expire.
func stored(t *testing.T, c *counters, limit int) store.State {
	t.Helper()
	key := string(counterID{limit: c.ids[limit]}.appendKey(nil))
	value, err := c.store.do("GET", key).AsBytes()
	if rueidis.IsRedisNil(err) {
		return store.State{}
	}
	if ttl, _ := c.store.do("PTTL", key).AsInt64(); err != nil || ttl <= 0 {
		t.Fatalf("%s expires in %d ms: %v", key, ttl, err)
	}
	return readState(value)
}

// A generator makes requests of one caller against a few limits.
type generator struct {
	*rand.Rand
	limits  []store.Limit
	quotas  []int64
	tickets [][]int64
	mild    bool // most requests fit in plain windows, as add.lua needs
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), mild: seed%3 == 0}
	for i := range 3 {
		rule := store.Rule{Algorithm: meter.Algorithm(g.IntN(4)), Window: g.upTo(longestWindow)}
		if g.mild && rule.Algorithm.UsesAux() {
			rule.Algorithm = meter.Fixed
		}
		if rule.Algorithm == meter.Fixed && g.IntN(2) == 0 {
			rule.Calendar, rule.Zone = meter.Calendar(1+g.IntN(3)), time.FixedZone("", 3600*(g.IntN(24)-12))
			rule.OwnStart = rule.Calendar == meter.Month && g.IntN(4) > 0
		}
		g.limits = append(g.limits, store.Limit{Key: fmt.Sprint(seed, i), Rule: rule})
		g.quotas, g.tickets = append(g.quotas, g.upTo(meter.MaxQuota)), append(g.tickets, []int64{0})
	}
	return g
}

// upTo returns 1 to most, favouring no order of magnitude but the largest.
func (g *generator) upTo(most int64) int64 {
	if g.IntN(8) == 0 {
		return max(most-g.Int64N(2), 1)
	}
	for {
		if bound := most >> g.IntN(51); bound > 0 || most == 0 {
			return 1 + g.Int64N(max(bound, 1))
		}
	}
}

// wait is mostly a part of some window, and sometimes a step back.
func (g *generator) wait() time.Duration {
	d := time.Duration(g.upTo(min(2*g.limits[g.IntN(len(g.limits))].Rule.Window, longestWindow/2))) * time.Microsecond
	if g.IntN(10) == 0 {
		return -min(d, time.Hour)
	}
	return d
}

func (g *generator) request() (charges []store.Charge) {
	for _, i := range g.Perm(len(g.limits))[:1+g.IntN(len(g.limits))] {
		if g.IntN(12) == 0 {
			g.quotas[i] = g.upTo(meter.MaxQuota) * min(g.Int64N(5), 1)
		}
		c := store.Charge{Limit: i, Quota: g.quotas[i], Cost: g.upTo(g.quotas[i]), CountRefused: g.IntN(5) == 0}
		if g.IntN(20) == 0 {
			c.Cost = g.upTo(meter.MaxQuota)
		}
		if g.limits[i].Rule.OwnStart {
			c.Start = g.Int64N(31*86400) * meter.Second * min(g.Int64N(5), 1)
		}
		if g.IntN(20) == 0 {
			c.Quota = 2 * meter.MaxQuota // unlimited
		}
		if g.limits[i].Rule.Algorithm == meter.Bucket && g.IntN(3) == 0 {
			c.Burst = g.upTo(meter.MaxQuota)
		}
		switch n := g.IntN(30); {
		case n == 0:
			c.Mode = store.Clear
		case n < 4:
			c.Mode = store.Shadow
		case g.mild && n > 4:
			c.Cost = 1 + c.Cost/16
		case n < 13:
			recent := g.tickets[i][max(len(g.tickets[i])-4, 0):]
			c.Mode, c.Delta, c.Ticket = store.Adjust, c.Cost*(g.Int64N(3)-1), recent[g.IntN(len(recent))]
		}
		charges = append(charges, c)
	}
	return charges
}

// model decides a request in Go.
func (g *generator) model(charges []store.Charge, all []store.State, now int64) {
	var states []store.State
	for _, c := range charges {
		states = append(states, all[c.Limit])
	}
	store.Apply(g.limits, charges, states, now)
	for i, c := range charges {
		if all[c.Limit] = states[i]; c.Charged {
			g.tickets[c.Limit] = append(g.tickets[c.Limit], c.Ticket)
		}
	}
}
