package cupo_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

const twoAMinute = `limits: {minute: {quota: 2, window: 1m}}`

// A limiter is a Limiter under test. In a synctest bubble its clock starts at midnight UTC.
type limiter struct {
	*cupo.Limiter
	t *testing.T
}

func open(t *testing.T, yaml string, options ...cupo.Option) limiter {
	t.Helper()
	p, err := policy.Parse("api.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	lim, err := cupo.New(p, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lim.Close() })
	return limiter{lim, t}
}

// want returns a check that a decision reads like "minute 1/2" or "minute 0/2, retry in 45s".
func (l limiter) want(want string) func(cupo.Decision, error) cupo.Decision {
	return func(d cupo.Decision, err error) cupo.Decision {
		l.t.Helper()
		got := fmt.Sprintf("%s %d/%d", d.Limit, d.Remaining, d.Quota)
		if !d.Allowed {
			got += fmt.Sprint(", retry in ", d.RetryAfter)
		}
		if err != nil || got != want {
			l.t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		return d
	}
}

func TestAllowDescribesTheBindingLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := open(t, `limits: {minute: {quota: 2, window: 1m}, hour: {quota: 3, window: 1h}}`), t.Context()
		time.Sleep(15 * time.Second)
		l.want("minute 1/2")(l.Allow(ctx, "a"))
		if d := l.want("minute 0/2")(l.Allow(ctx, "a")); time.Until(d.Reset) != 45*time.Second {
			t.Errorf("Reset is %v", d.Reset)
		}
		l.want("minute 1/2")(l.Allow(ctx, "b"))
		time.Sleep(l.want("minute 0/2, retry in 45s")(l.Allow(ctx, "a")).RetryAfter)
		l.want("hour 0/3")(l.Allow(ctx, "a"))
		l.want("hour 0/3, retry in 59m0s")(l.Allow(ctx, "a"))
	})
}

func TestAllowNSpendsAllOfACostOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := open(t, `limits: {rows: {quota: 10, window: 1m}}`), t.Context()
		l.want("rows 3/10")(l.AllowN(ctx, "a", 7))
		l.want("rows 3/10, retry in 1m0s")(l.AllowN(ctx, "a", 4))
		l.want("rows 0/10")(l.AllowN(ctx, "a", 3))
		for _, cost := range []int64{0, -1, policy.MaxQuota + 1} {
			if d, err := l.AllowN(ctx, "a", cost); err == nil || d.Allowed {
				t.Errorf("a cost of %d gave %+v, %v", cost, d, err)
			}
		}
	})
}

func TestAllowAppliesOnlyTheLimitsThatNoRouteNames(t *testing.T) {
	const route = "\nroutes: [{paths: [/login], limits: [minute]}]"
	l := open(t, `limits: {minute: {quota: 1, window: 1m}, day: {quota: 9, window: 1d}}`+route)
	l.want("day 8/9")(l.Allow(t.Context(), "a"))
	if d, err := open(t, twoAMinute+route).Allow(t.Context(), "a"); err == nil || d.Allowed {
		t.Errorf("with no such limit, got %+v, %v", d, err)
	}
}

func TestPeekSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := open(t, `limits: {minute: {quota: 1, window: 1m, algorithm: anchored, count_rejected: true}}`), t.Context()
		l.want("minute 1/1")(l.Peek(ctx, "a"))
		time.Sleep(10 * time.Second)
		l.want("minute 0/1")(l.Allow(ctx, "a"))
		l.want("minute 0/1, retry in 1m0s")(l.Peek(ctx, "a"))
	})
}

func TestOnPlanChoosesTheQuotaAndKeepsTheUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := open(t, twoAMinute+"\nplans: {pro: {minute: 10}}"), t.Context()
		l.want("minute 1/2")(l.Allow(ctx, "a"))
		l.want("minute 8/10")(l.Allow(cupo.OnPlan(ctx, "pro"), "a"))
		l.want("minute 8/10")(l.Peek(cupo.OnPlan(ctx, "pro"), "a"))
		l.want("minute 0/2, retry in 1m0s")(l.Allow(cupo.OnPlan(ctx, "unknown"), "a"))
	})
}

func TestReleaseFreesOneSlotOnce(t *testing.T) {
	l, ctx := open(t, `limits: {busy: {quota: 2, algorithm: concurrent}}`), t.Context()
	first := l.want("busy 1/2")(l.Allow(ctx, "a"))
	l.want("busy 0/2")(l.Allow(ctx, "a"))
	l.want("busy 0/2, retry in 1s")(l.Allow(ctx, "a")).Release()
	first.Release()
	l.want("busy 0/2")(l.Allow(ctx, "a"))
	first.Release()
	l.want("busy 0/2, retry in 1s")(l.Peek(ctx, "a"))
}

func TestWaitersPassAsSoonAsThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := open(t, `limits: {steady: {quota: 4, window: 1s, algorithm: bucket, burst: 1}}`), time.Now()
		passed := make(chan time.Duration)
		for range 4 {
			go func() {
				if d, err := l.Wait(t.Context(), "a"); err != nil || !d.Allowed {
					t.Errorf("got %+v, %v", d, err)
				}
				passed <- time.Since(began)
			}()
		}
		if got := fmt.Sprint(<-passed, <-passed, <-passed, <-passed); got != "0s 250ms 500ms 750ms" {
			t.Errorf("the waiters passed after %s", got)
		}
	})
}

func TestWaitGivesUpAsSoonAsItKnowsAndSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := open(t, twoAMinute), time.Now()
		l.want("minute 1/2")(l.Wait(t.Context(), "a"))
		fails := func(ctx context.Context, cost int64, want error, after time.Duration) {
			t.Helper()
			if d, err := l.WaitN(ctx, "a", cost); !errors.Is(err, want) || d.Allowed || time.Since(began) != after {
				t.Errorf("got %+v, %v after %v; want %v after %v", d, err, time.Since(began), want, after)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		short, stop := context.WithTimeout(ctx, 59*time.Second)
		defer stop()
		time.AfterFunc(5*time.Second, cancel)

		fails(ctx, 3, cupo.ErrNeverFits, 0)
		fails(short, 2, context.DeadlineExceeded, 0)
		fails(ctx, 2, context.Canceled, 5*time.Second)
		fails(ctx, 1, context.Canceled, 5*time.Second)
		l.want("minute 1/2")(l.Peek(t.Context(), "a"))
	})
}

var errBroken = errors.New("broken")

type brokenStore struct {
	store.Store
	store.Counters
	closed bool
}

func (s *brokenStore) Bind([]store.Limit) store.Counters                     { return s }
func (s *brokenStore) Decide(context.Context, []store.Charge) (int64, error) { return 0, errBroken }
func (s *brokenStore) Close() error                                          { s.closed = true; return nil }

func TestAGivenStoresErrorIsReturnedAndTheStoreStaysOpen(t *testing.T) {
	broken := &brokenStore{Store: memstore.New()}
	l := open(t, twoAMinute, cupo.WithStore(broken))
	for _, decide := range []func(context.Context, string) (cupo.Decision, error){l.Allow, l.Peek, l.Wait} {
		if d, err := decide(t.Context(), "a"); !errors.Is(err, errBroken) || d.Allowed {
			t.Errorf("got %+v, %v", d, err)
		}
	}
	if err := l.Close(); err != nil || broken.closed {
		t.Errorf("Close gave %v; the store is closed: %t", err, broken.closed)
	}
}

// A hook sends every decision the long way, through an exchange.
func TestAllowDecidesTheSameWithAndWithoutAHook(t *testing.T) {
	for _, limits := range []string{
		"a: {quota: 3, window: 1s}",
		"a: {quota: 3, window: 1s, count_rejected: true}, b: {quota: 9, window: 5s, algorithm: sliding}",
		"a: {quota: 4, window: 1s, algorithm: bucket, burst: 6}, b: {quota: 2, window: 1s, shadow: true}, c: {quota: unlimited, window: 1d}",
		"a: {quota: 0, window: 1s, algorithm: anchored}",
		"a: {quota: 2, window: 1s, shadow: true}",
	} {
		synctest.Test(t, func(t *testing.T) {
			text, dice := "key: {header: Authorization}\nlimits: {"+limits+"}", rand.New(rand.NewPCG(1, 2))
			short, long := open(t, text), open(t, text, cupo.WithHook(func(event.Event) {}))
			keys := []string{"", "k", "token k", "Token k", "192.0.2.7", "other"}
			for step := range 500 {
				time.Sleep(time.Duration(dice.IntN(100)) * time.Millisecond)
				key, cost := keys[dice.IntN(len(keys))], 1+dice.Int64N(3)
				if step%100 == 99 {
					o, who := cupo.Override{Quotas: policy.Quotas{"a": 7}}, keys[1+step/100]
					if step > 300 {
						o = cupo.Override{Blocked: true}
					}
					if err := errors.Join(short.SetOverride(t.Context(), who, o), long.SetOverride(t.Context(), who, o)); err != nil {
						t.Fatal(err)
					}
				}
				got, err := short.AllowN(t.Context(), key, cost)
				want, longErr := long.AllowN(t.Context(), key, cost)
				if got != want || err != nil || longErr != nil {
					t.Fatalf("%s, step %d, key %q: got %+v, %v; want %+v, %v", limits, step, key, got, err, want, longErr)
				}
			}
		})
	}
}
