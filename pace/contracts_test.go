package pace_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

func TestByAddress(t *testing.T) {
	p := example(t, "by-address")
	known := pace.WithPolicy(p)

	bubble(t, "the status alone is a refusal, and any method is repeated", func(t *testing.T) {
		a := serve(script(reply(409, "Content-Type: application/json"), reply(201)))
		expect(t, a.client(known), 201, "POST /documents invoice")
		equal(t, "second body", a.sent()[1].body, "invoice")
		between(t, "pause", a.sent()[1].at, time.Minute, 71*time.Second)
	})
	bubble(t, "the API's own 429 pauses nothing", func(t *testing.T) {
		a := enforce(t, p, script(reply(429, "Retry-After: 120"), reply(200)))
		c := a.client(known)
		expect(t, c, 429, "POST /documents x")
		expect(t, c, 200, "POST /documents x")
		between(t, "time", a.elapsed(), 0, 2*time.Second)
		equal(t, "refusals reported", len(a.reported(pace.Refused)), 0)
	})
	bubble(t, "requests go one at a time, evenly, at half the limit", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		crowd(t, a.client(known), 8, 25, "GET /documents")
		calls := a.sent()
		for i := 1; i < len(calls); i++ {
			between(t, "gap", calls[i].at-calls[i-1].at, time.Second, 3*time.Second)
		}
		equal(t, "sent", len(calls), 200)
		equal(t, "most in flight", a.mostBusy, 1)
		between(t, "time", a.elapsed(), 199*time.Second, 220*time.Second)
	})
	bubble(t, "it slows down as others bring the count near zero", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		c := a.client(known)
		for range 10 {
			expect(t, c, 200, "GET /documents")
			a.stranger(9, "GET /documents")
		}
		before := a.elapsed()
		crowd(t, c, 1, 5, "GET /documents")
		between(t, "time for five more", a.elapsed()-before, 10*time.Second, 2*time.Minute)
		equal(t, "refusals", a.answered(409), 0)
		equal(t, "reports of sharing", len(a.reported(pace.Shared)), 1)
	})
	bubble(t, "three attempts a window apart, and no wait after the last", func(t *testing.T) {
		a := serve(reply(409, "RateLimit-Limit: 120", "RateLimit-Remaining: 0"))
		e := givesUp(t.Context(), t, a.client(known), "POST /documents x")
		calls := a.sent()
		if len(calls) != 3 || e.Attempts != 3 || e.MaybeExecuted || e.Response.StatusCode != 409 {
			t.Fatalf("got %+v after %v", e, calls)
		}
		for i := range 2 {
			between(t, "pause", calls[i+1].at-calls[i].at-2*latency, time.Minute, 70*time.Second)
		}
		equal(t, "time", a.elapsed(), calls[2].at+2*latency)
		between(t, "reopening", time.Until(e.Reopens), time.Minute, 70*time.Second)
		equal(t, "refusals reported", len(a.reported(pace.Refused)), 3)
	})
	bubble(t, "a lost download is not repeated, but a refused one is", func(t *testing.T) {
		a := serve(script(reply(409), lost, reply(200)))
		e := givesUp(t.Context(), t, a.client(known), "GET /folios/download")
		if len(a.sent()) != 2 || !e.MaybeExecuted || !e.Reopens.IsZero() {
			t.Errorf("got %+v after %v", e, a.sent())
		}
	})
	bubble(t, "a later refusal says nothing about a lost attempt", func(t *testing.T) {
		e := givesUp(t.Context(), t, serve(script(lost, reply(409))).client(known), "PUT /documents/1 x")
		if !e.MaybeExecuted || e.Response.StatusCode != 409 || e.Err != nil {
			t.Errorf("got %+v", e)
		}
	})
	bubble(t, "refusals over several windows are reported as sharing", func(t *testing.T) {
		spent := reply(409, "RateLimit-Limit: 120", "RateLimit-Remaining: 0")
		a := serve(script(spent, spent, spent, spent, reply(200)))
		c := a.client(known)
		_ = givesUp(t.Context(), t, c, "GET /documents")
		expect(t, c, 200, "GET /documents")
		between(t, "time", a.elapsed(), 4*time.Minute, 5*time.Minute)
		between(t, "reports of sharing", len(a.reported(pace.Shared)), 1, 2)
	})
	bubble(t, "with no options nothing is lost", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		crowd(t, a.client(), 10, 40, "POST /documents x")
		between(t, "time", a.elapsed(), 3*time.Minute, 4*time.Minute)
	})
}

func TestTieredHoldsOnlyTheSpentTier(t *testing.T) {
	withAndWithout(t, example(t, "tiered"), func(t *testing.T, a *api, c *pace.Transport) {
		// With no policy, a path that was never tried is taken to share the quota of its first word.
		expect(t, c, 200, "POST /webhooks x")
		crowd(t, c, 1, 10, "POST /webhooks/7/test")
		if low := a.reported(pace.Low); len(low) != 1 || low[0].Limit != 10 || low[0].Remaining != 0 {
			t.Errorf("low: got %+v", low)
		}
		var held sync.WaitGroup
		held.Go(func() { expect(t, c, 200, "POST /webhooks/8/test") })
		crowd(t, c, 5, 10, "GET /documents")
		crowd(t, c, 5, 10, "POST /documents x")
		expect(t, c, 200, "POST /webhooks x")
		between(t, "time for the other tiers", a.elapsed(), 0, 2*time.Second)
		held.Wait()
		between(t, "time for the spent tier", a.elapsed(), time.Minute, 63*time.Second)
		equal(t, "refusals", a.answered(429), 0)
	})
}

func TestTiered(t *testing.T) {
	p := example(t, "tiered")
	known := pace.WithPolicy(p)

	bubble(t, "never before Retry-After, or a minute without one", func(t *testing.T) {
		a := serve(script(reply(429, "Retry-After: 17"), reply(429), reply(200)))
		expect(t, a.client(known), 200, "GET /documents")
		calls := a.sent()
		between(t, "first pause", calls[1].at, 17*time.Second, 20*time.Second)
		between(t, "second pause", calls[2].at-calls[1].at, time.Minute, 67*time.Second)
	})
	bubble(t, "an untried path does not wait for its neighbour's tier", func(t *testing.T) {
		c := enforce(t, p, reply(200)).client(known)
		crowd(t, c, 1, 10, "POST /webhooks/7/test")
		if _, err := try(within(t, time.Second), c, "POST /webhooks x"); err != nil {
			t.Error(err)
		}
	})
	bubble(t, "what is read often is cached for each key", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		c := a.client(known)
		crowd(t, c, 20, 20, "GET /templates")
		equal(t, "sent", len(a.sent()), 1)
		expect(t, c, 200, "GET /templates", "Authorization: second")
		time.Sleep(5 * time.Minute)
		expect(t, c, 200, "GET /templates")
		equal(t, "sent", len(a.sent()), 3)
	})
	bubble(t, "a raised quota outranks the policy", func(t *testing.T) {
		raised := example(t, "tiered")
		raised.Limits[0].Quota = 500
		a := enforce(t, raised, reply(200))
		crowd(t, a.client(known), 10, 50, "GET /documents")
		between(t, "time", a.elapsed(), 0, 2*time.Second)
	})
}

func TestMinuteAndDay(t *testing.T) {
	p := example(t, "minute-and-day")
	known := pace.WithPolicy(p)

	bubble(t, "it waits for Retry-After, and then spreads its calls", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		time.Sleep(20 * time.Second)
		a.stranger(60, "GET /readings")
		crowd(t, a.client(known), 10, 10, "GET /readings")
		calls := a.sent()
		equal(t, "refusals", a.answered(429), 1)
		between(t, "second send", calls[1].at, time.Minute, 66*time.Second)
		for i := 2; i < len(calls); i++ {
			between(t, "gap", calls[i].at-calls[i-1].at, time.Second, 3*time.Second)
		}
	})
	bubble(t, "a spent day fails at once, naming midnight", func(t *testing.T) {
		small := example(t, "minute-and-day")
		small.Limits[1].Quota = 5
		a := enforce(t, small, reply(200))
		c := a.client(known)
		crowd(t, c, 1, 5, "GET /readings")
		before := a.elapsed()
		e := givesUp(t.Context(), t, c, "GET /readings")
		equal(t, "attempts", e.Attempts, 0)
		equal(t, "time", a.elapsed(), before)
		between(t, "reopening", e.Reopens.Sub(a.start), 24*time.Hour, 24*time.Hour+2*time.Second)
	})
	bubble(t, "lists are kept for a day", func(t *testing.T) {
		a := enforce(t, p, reply(200))
		c := a.client(known)
		for range 25 {
			expect(t, c, 200, "GET /fields")
			time.Sleep(time.Hour)
		}
		equal(t, "sent", len(a.sent()), 2)
	})
}

func TestTheWholeAllowanceIsUsed(t *testing.T) {
	for _, callers := range []int{1, 60} {
		t.Run(fmt.Sprint(callers, " callers"), func(t *testing.T) {
			withAndWithout(t, example(t, "tiered"), func(t *testing.T, a *api, c *pace.Transport) {
				crowd(t, c, callers, 480/callers, "POST /documents x")
				equal(t, "refusals", a.answered(429), 0)
				between(t, "time", a.elapsed(), 3*time.Minute, 190*time.Second)
			})
		})
	}
}

func TestAStoreSharesOneBudget(t *testing.T) {
	bubble(t, "among four transports", func(t *testing.T) {
		p := policy.ByKey("Authorization", policy.PerMinute(60))
		a, st := enforce(t, p, reply(http.StatusOK)), memstore.New()
		defer st.Close()
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() { crowd(t, a.client(pace.WithPolicy(p), pace.WithStore(st)), 10, 6, "GET /") })
		}
		all.Wait()
		equal(t, "refusals", a.answered(429), 0)
		equal(t, "reports of sharing", len(a.reported(pace.Shared)), 0)
		between(t, "time", a.elapsed(), 3*time.Minute, 190*time.Second)
	})
}
