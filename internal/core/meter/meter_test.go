package meter

import (
	"flag"
	"math/big"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The command line, parsed later, can still choose others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	os.Exit(m.Run())
}

const longestWindow = 3660 * 24 * 3600 * Second

var start = time.Date(2027, 3, 1, 10, 0, 0, 0, time.UTC).UnixMicro()

// A counter is a rule, a quota and a state on a clock.
type counter struct {
	Rule
	quota, burst, now int64
	state             State
}

func (c *counter) after(wait int64) *Meter {
	m := c.At(c.state, c.now+wait, c.quota, c.burst)
	return &m
}

func (c *counter) charge(cost int64) (ticket int64) {
	m := c.after(0)
	ticket = m.Charge(cost)
	c.state = m.State()
	return ticket
}

func (c *counter) refund(cost, ticket int64) {
	m := c.after(0)
	m.Refund(cost, ticket)
	c.state = m.State()
}

// upTo draws small numbers as often as huge ones.
func upTo(t *rapid.T, most int64, label string) int64 {
	return rapid.OneOf(rapid.Int64Range(1, min(most, 12)), rapid.Int64Range(1, most), rapid.Just(most)).Draw(t, label)
}

func drawCounter(t *rapid.T, algorithm Algorithm) *counter {
	c := &counter{Algorithm: algorithm, quota: upTo(t, MaxQuota, "quota"), now: start}
	c.Window = 1000 * upTo(t, longestWindow/1000, "window")
	if algorithm == Bucket && rapid.Bool().Draw(t, "has burst") {
		c.burst = upTo(t, min(3*c.quota, MaxQuota), "burst")
	}
	return c
}

func TestNumbersAreTruthful(t *testing.T) {
	for _, algorithm := range []Algorithm{Fixed, Anchored, Sliding, Bucket, Concurrent} {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			c := drawCounter(t, algorithm)
			for range 8 {
				c.now += upTo(t, c.Window, "wait") - 1
				cost := upTo(t, c.after(0).Size(), "cost")
				if c.after(0).Fits(cost) || algorithm != Bucket && rapid.Bool().Draw(t, "count refused") {
					c.charge(cost)
				}
				checkTruthful(t, c, cost)
			}
		}))
	}
}

func checkTruthful(t *rapid.T, c *counter, cost int64) {
	m := c.after(0)
	remaining := func(m *Meter) int64 { return max(m.Size()-m.Used(), 0) }
	left := remaining(m)

	spender := *c
	for rest := left; rest > 0; { // one at a time at the end, in bulk before
		step := max(rest-3, 1)
		if !spender.after(0).Fits(step) {
			t.Fatalf("%d remain, but %d of the last %d do not fit", left, step, rest)
		}
		spender.charge(step)
		rest -= step
	}
	if spender.after(0).Fits(1) {
		t.Fatalf("more than the remaining %d fit", left)
	}
	if c.Algorithm == Concurrent {
		return
	}
	if wait := m.RetryAt(cost) - c.now; !c.after(wait).Fits(cost) || wait > 0 && c.after(wait-1).Fits(cost) {
		t.Fatalf("cost %d does not first fit after %d µs", cost, wait)
	}
	if wait := m.Reset() - c.now; m.Used() > 0 && (remaining(c.after(wait)) <= left || remaining(c.after(wait-1)) != left) {
		t.Fatalf("the remaining %d do not first rise after %d µs", left, wait)
	}
}

func TestBucketMatchesExactFractions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, debt := drawCounter(t, Bucket), new(big.Rat)
		for range 12 {
			wait := upTo(t, c.Window, "wait") - 1
			c.now += wait
			refilled := new(big.Rat).Mul(big.NewRat(wait, c.Window), big.NewRat(c.quota, 1))
			if debt.Sub(debt, refilled).Sign() < 0 {
				debt.SetInt64(0)
			}
			used := c.after(0).Used()
			if debt.Cmp(big.NewRat(used, 1)) > 0 || debt.Cmp(big.NewRat(used-1, 1)) <= 0 {
				t.Fatalf("used = %d, want %v rounded up", used, debt.FloatString(3))
			}
			if cost := upTo(t, c.after(0).Size(), "cost"); c.after(0).Fits(cost) {
				c.charge(cost)
				debt.Add(debt, big.NewRat(cost, 1))
			}
		}
	})
}

func TestRefundAtOnceUndoesACharge(t *testing.T) {
	for _, algorithm := range []Algorithm{Fixed, Anchored, Sliding, Bucket, Concurrent} {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			c := drawCounter(t, algorithm)
			for range 4 {
				before, cost := c.after(0).State(), upTo(t, c.quota, "cost")
				c.refund(cost, c.charge(cost))
				if c.state != before {
					t.Fatalf("state = %+v, want %+v", c.state, before)
				}
				if c.after(0).Fits(cost) {
					c.charge(cost)
				}
				c.now += upTo(t, c.Window, "wait")
			}
		}))
	}
}

func TestSlidingRoundsThePreviousWindowUp(t *testing.T) {
	c := &counter{Algorithm: Sliding, Window: 60 * Second, quota: MaxQuota, now: start}
	c.charge(MaxQuota - 1)
	for wait, want := range map[int64]int64{59: MaxQuota - 1, 60: MaxQuota - 1, 90: MaxQuota / 2, 105: MaxQuota / 4, 120: 0} {
		if got := c.after(wait * Second).Used(); got != want {
			t.Errorf("used after %d s = %d, want %d", wait, got, want)
		}
	}
}

func TestBucketKeepsItsUseWhenTheQuotaChanges(t *testing.T) {
	c := &counter{Algorithm: Bucket, Window: 60 * Second, quota: 60, now: start}
	c.charge(60)
	c.quota = 600
	if now, later := c.after(0).Used(), c.after(0).RetryAt(600)-start; now != 60 || later != 6*Second {
		t.Errorf("used = %d and full in %d µs, want 60 and 6 s", now, later)
	}
}

func TestCalendarsFollowLocalTime(t *testing.T) {
	for _, tt := range []struct {
		name, zone      string
		calendar        Calendar
		now, start, end string
	}{
		{"a short day", "Europe/Madrid", Day, "2027-03-28T12:00:00+02:00", "2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00"},
		{"a long day", "Europe/Madrid", Day, "2027-10-31T23:30:00+01:00", "2027-10-31T00:00:00+02:00", "2027-11-01T00:00:00+01:00"},
		{"the eve of a missing midnight", "America/Santiago", Day, "2027-09-04T23:30:00-04:00", "2027-09-04T00:00:00-04:00", "2027-09-05T01:00:00-03:00"},
		{"a midnight that comes twice", "America/Havana", Day, "2027-11-07T00:30:00-05:00", "2027-11-07T00:00:00-04:00", "2027-11-08T00:00:00-05:00"},
		{"an evening that comes twice", "America/Santiago", Day, "2027-04-03T23:30:00-04:00", "2027-04-03T00:00:00-03:00", "2027-04-04T00:00:00-04:00"},
		{"a skipped date", "Pacific/Apia", Day, "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"the end of a leap year", "Europe/Madrid", Day, "2040-12-31T12:00:00+01:00", "2040-12-31T00:00:00+01:00", "2041-01-01T00:00:00+01:00"},
		{"a Sunday", "UTC", Week, "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		{"a leap February", "Asia/Kolkata", Month, "2028-02-01T00:00:00+05:30", "2028-02-01T00:00:00+05:30", "2028-03-01T00:00:00+05:30"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			at := func(text string) int64 {
				instant, err := time.Parse(time.RFC3339, text)
				if err != nil {
					t.Fatal(err)
				}
				return instant.UnixMicro()
			}
			zone, err := time.LoadLocation(tt.zone)
			if err != nil {
				t.Fatal(err)
			}
			rule := Rule{Calendar: tt.calendar, Zone: zone}
			if start, end := rule.Span(at(tt.now)); start != at(tt.start) || end != at(tt.end) {
				t.Errorf("span = %v to %v", time.UnixMicro(start).In(zone), time.UnixMicro(end).In(zone))
			}
		})
	}
}
