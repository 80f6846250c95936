package pacer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// A story is a pacer on a virtual clock, whose requests the test answers by hand.
type story struct {
	*testing.T
	pacer  *Pacer
	reader *dialect.Reader
}

// tell runs a story. The policy's text may be empty.
func tell(t *testing.T, policyText string, test func(*story)) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Advice: rules.CompileAdvice(policy.Client{Jitter: new(time.Duration(0))}), OnWait: func(*http.Request, time.Time) {}}
		if policyText != "" {
			p, err := policy.Parse("test.yaml", []byte(policyText))
			if err != nil {
				t.Fatal(err)
			}
			config.Rules = rules.Compile(p)
		}
		test(&story{t, New(config), dialect.NewReader(config.Rules, config.Advice)})
	})
}

func headerOf(lines []string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	return header
}

// call starts a request such as "GET /path".
func (s *story) call(line string, header ...string) *Call {
	method, path, _ := strings.Cut(line, " ")
	r, _ := http.NewRequestWithContext(context.Background(), method, "http://api.test"+path, nil)
	r.Header = headerOf(header)
	return s.pacer.NewCall(Request{HTTP: r, Repeatable: true})
}

func (s *story) prompt(tokens int64) *Call {
	c := s.call("POST /chat")
	c.request.Input = tokens
	return c
}

// wait returns how long a call waits before it goes.
func (s *story) wait(c *Call) time.Duration {
	s.Helper()
	start := time.Now()
	if err := c.Wait(); err != nil {
		s.Fatal(err)
	}
	return time.Since(start)
}

// goesAfter checks how long a call waits, to a twentieth.
func (s *story) goesAfter(want time.Duration, c *Call) *Call {
	s.Helper()
	if got := s.wait(c); (got - want).Abs() > want/20 {
		s.Errorf("waited %v, want %v", got, want)
	}
	return c
}

func (s *story) answer(c *Call, status int, header ...string) Verdict {
	var reply dialect.Reply
	resp := &http.Response{StatusCode: status, Header: headerOf(header)}
	s.reader.Read(&c.request.Request, resp, nil, time.Now(), &reply)
	return c.Done(&reply, resp.Header)
}

// count returns the headers of a quota.
func count(unit string, limit, remaining int, reset string) []string {
	return []string{
		fmt.Sprint("X-RateLimit-Limit-", unit, ": ", limit), fmt.Sprint("X-RateLimit-Remaining-", unit, ": ", remaining),
		fmt.Sprint("X-RateLimit-Reset-", unit, ": ", reset),
	}
}

func TestSilenceLetsMoreProbesGo(t *testing.T) {
	tell(t, "", func(s *story) {
		s.goesAfter(0, s.call("GET /"))
		s.goesAfter(refusalTime, s.call("GET /"))
		for range 14 {
			s.goesAfter(0, s.call("GET /"))
		}
		if start := time.Now(); s.call("GET /").Wait() != nil || time.Since(start) == 0 {
			s.Error("the seventeenth was not held")
		}
	})
}

func TestProbesThatARefusalCouldLoseOnlyDouble(t *testing.T) {
	tell(t, "", func(s *story) {
		for _, wait := range []time.Duration{0, refusalTime, refusalTime * 585 / 1000} {
			c := s.call("POST /")
			c.request.Repeatable = false
			s.goesAfter(wait, c)
		}
	})
}

func TestProbesOnlyDoubleOnceAQuotaHasRunOut(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 429, "Retry-After: 5")
		s.goesAfter(5*time.Second, s.call("GET /"))
		s.goesAfter(refusalTime, s.call("GET /"))
		start := time.Now()
		for range 14 {
			_ = s.call("GET /").Wait()
		}
		if got := time.Since(start); got.Round(time.Millisecond) != 3*refusalTime {
			s.Errorf("the sixteenth left %v after the second", got)
		}
	})
}

func TestAPastResetWithPlentyLeftHoldsNobody(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 10_000, 9999, "6ms")...)
		time.Sleep(time.Second)
		for range 100 {
			s.goesAfter(0, s.call("GET /"))
		}
	})
}

func TestAResetThatRecedesShowsABucket(t *testing.T) {
	for firstReset, wait := range map[string]time.Duration{"10.5s": 1500 * time.Millisecond, "60.5s": 61 * time.Second} {
		tell(t, "", func(s *story) {
			s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 41, 34, firstReset)...)
			s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 41, 0, "60.5s")...)
			s.goesAfter(wait, s.call("GET /"))
		})
	}
}

func TestACountThatRisesALittleShowsABucket(t *testing.T) {
	tell(t, "", func(s *story) {
		for used := 1; used <= 40; used++ {
			s.answer(s.goesAfter(0, s.call("GET /")), 200, fmt.Sprintf("X-Api-Call-Limit: %d/40", used))
		}
		s.answer(s.goesAfter(blindPause, s.call("GET /")), 200, "X-Api-Call-Limit: 36/40") // 5 came back, or just over 4
		for range 4 {
			s.goesAfter(0, s.call("GET /"))
		}
		s.goesAfter(time.Second/4, s.call("GET /"))
	})
}

func TestANewWindowThatIsSpentShowsASlidingOne(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 120, 0, "30")...)
		s.answer(s.goesAfter(31*time.Second, s.call("GET /")), 200, count("Requests", 120, 0, "60")...)
		s.goesAfter(time.Second/2, s.call("GET /"))
	})
}

func TestACallThatOvertookOthersDoesNotRefillABucket(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 41, 34, "10.5s")...)
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 41, 3, "37.001s")...)
		s.goesAfter(0, s.call("GET /"))
		s.goesAfter(0, s.call("GET /"))
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 41, 2, "38.001s")...)
		s.goesAfter(time.Second, s.call("GET /"))
	})
}

func TestCostsAreLearnedFromHowTheCountFalls(t *testing.T) {
	tell(t, "", func(s *story) {
		for left := 9000; left >= 1000; left -= 1000 { // each costs ten times its estimate
			s.answer(s.goesAfter(0, s.prompt(100)), 200, count("Tokens", 10_000, left, "60")...)
		}
		s.answer(s.goesAfter(0, s.prompt(20_000)), 400) // no wait would make room for it
		s.goesAfter(time.Minute, s.prompt(200))
	})
}

func TestProbesDoubleAndTheWindowIsRemembered(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200)
		c := s.goesAfter(0, s.call("GET /"))
		for wait := firstBackoff; wait <= 4*time.Second; wait *= 2 {
			if v := s.answer(c, 429); !v.Refused || !v.Uncounted {
				s.Errorf("got %+v", v)
			}
			s.goesAfter(wait, c)
		}
		s.answer(c, 200)
		c = s.goesAfter(0, s.call("GET /"))
		s.answer(c, 429)
		s.goesAfter(5500*time.Millisecond, c) // between 3.5 s, which was too soon, and 7.5 s
	})
}

func TestAGuessedRateSpacesCallsUntilRefusalsStop(t *testing.T) {
	tell(t, "", func(s *story) {
		for range 5 {
			s.answer(s.goesAfter(0, s.call("GET /")), 200)
		}
		first, second := s.goesAfter(0, s.call("GET /")), s.goesAfter(0, s.call("GET /"))
		s.answer(first, 503)
		s.answer(second, 503)
		s.answer(s.goesAfter(firstBackoff, first), 200)
		s.answer(s.goesAfter(time.Second/13, s.call("GET /other")), 200) // a little over 5 in half a second
		for range 100 {
			c := s.call("GET /")
			_ = c.Wait()
			s.answer(c, 200)
		}
		s.goesAfter(0, s.call("GET /"))
	})
}

func TestASlowSuccessEndsASeriesOfRefusals(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 429, "Retry-After: 1")
		for range 5 { // the backoff would otherwise outgrow the hint
			slow, refused := s.goesAfter(time.Second, s.call("GET /")), s.call("GET /")
			_ = refused.Wait()
			s.answer(refused, 429, "Retry-After: 1")
			s.answer(slow, 200)
		}
	})
}

func TestAGlobalRefusalStopsEveryPathOfItsCredential(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /a", "Authorization: one")), 429, "Retry-After: 3", "X-RateLimit-Global: true")
		s.goesAfter(0, s.call("GET /a", "Authorization: two"))
		s.goesAfter(3*time.Second, s.call("GET /b", "Authorization: one"))
	})
}

func TestANamedBucketIsByResourceUntilShownOtherwise(t *testing.T) {
	bucket := func(remaining int) []string {
		return []string{"X-RateLimit-Bucket: b", "X-RateLimit-Limit: 50", fmt.Sprint("X-RateLimit-Remaining: ", remaining), "X-RateLimit-Reset-After: 20"}
	}
	for remaining, wait := range map[int]time.Duration{49: 0, 10: 21 * time.Second} {
		tell(t, "", func(s *story) {
			for id := range convincing + 1 {
				s.answer(s.goesAfter(0, s.call(fmt.Sprint("GET /channels/", id))), 200, bucket(remaining)...)
			}
			s.answer(s.goesAfter(0, s.call("GET /channels/1")), 200, bucket(0)...)
			s.goesAfter(wait, s.call("GET /channels/9"))
		})
	}
}

func TestLimitsThatDifferInCaseAreNotConfused(t *testing.T) {
	const text = "{limits: {day: {quota: 100, window: 1m}, Day: {quota: 100, window: 1h}}}"
	tell(t, text, func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200, `RateLimit: "Day";r=7;t=3600, "day";r=99;t=60`)
		for _, q := range s.pacer.Status() {
			if want := map[string]int64{"Day": 7, "day": 99}[q.Name]; q.Remaining != want {
				s.Errorf("got %+v", q)
			}
		}
	})
}

func TestRequestsAreRoutedAndNamedAsTheServerDoes(t *testing.T) {
	const text = `{key: {header: Authorization}, limits: {l: {quota: 9, window: 1m}}, routes: [{methods: [DELETE], paths: [/sessions], limits: [l], cost: 3}]}`
	tell(t, text, func(s *story) {
		want := s.call("DELETE /sessions", "Authorization: Token k").route
		for _, c := range []*Call{
			s.call("DELETE /sessions.json", "Authorization: Token k"),
			s.call("POST /sessions?_method=DELETE", "Authorization: token  k"),
		} {
			if c.route.id != want.id || len(c.route.spends) != 1 || c.route.spends[0].cost != 3 {
				s.Errorf("%v: got %+v", c.request.HTTP.URL, c.route)
			}
		}
	})
}

// Processes of different releases share a store, so these are spelled out.
func TestStoredNamesKeepTheirForm(t *testing.T) {
	host := caller.Hash("api.test")
	with := func(id store.Caller) store.Caller {
		return store.Caller{Hi: host.Hi*31 + id.Hi | 0xff<<56, Lo: host.Lo*31 + id.Lo}
	}
	for text, want := range map[string]store.Caller{
		"{limits: {l: {quota: 1, window: 1m}}}":                               with(store.Caller{}),
		"{limits: {l: {quota: 1, window: 1m, per: ip}}}":                      host,
		"{limits: {l: {quota: 1, window: 1m, per: header.X-Org}}}":            with(caller.Hash("acme")),
		"{key: {header: Authorization}, limits: {l: {quota: 1, window: 1m}}}": with(caller.Hash("k")),
	} {
		tell(t, text, func(s *story) {
			got := s.call("GET /", "Authorization: Bearer k", "X-Org: acme").route.spends[0]
			if key := got.stored("shop", "1m")[0].Key; got.caller != want || key != `pace "shop" l fixed 1m` {
				s.Errorf("%s: got %v under %q", text, got.caller, key)
			}
		})
	}
}

func TestAVolleyIsCountedOnceInWhateverOrderItArrives(t *testing.T) {
	const calls, each = 8, 1001
	after := func(arrived int) []string {
		return count("Tokens", 12_000, 12_000-arrived*each, fmt.Sprint(arrived*5, ".005s"))
	}
	for seed := range uint64(50) {
		tell(t, "", func(s *story) {
			s.answer(s.goesAfter(0, s.prompt(each)), 200, after(1)...)
			var volley []*Call
			for range calls {
				volley = append(volley, s.goesAfter(0, s.prompt(each)))
			}
			dice := rand.New(rand.NewPCG(seed, 0))
			arrival := dice.Perm(calls)
			for _, i := range dice.Perm(calls) {
				s.answer(volley[i], 200, after(2+arrival[i])...)
			}
			s.goesAfter(0, s.prompt(each))
			s.goesAfter(0, s.prompt(each))
			s.goesAfter(1260*time.Millisecond, s.prompt(each)) // 989 remain, and it wants a fiftieth of the size to spare
		})
	}
}

func TestABucketThatWasOutrunIsStillABucket(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.prompt(1000)), 200, count("Tokens", 60_000, 59_000, "1.001s")...)
		s.answer(s.goesAfter(0, s.prompt(50_000)), 200, count("Tokens", 60_000, 9000, "51.001s")...)
		leaving := func(left int) []string { return count("Tokens", 60_000, left, fmt.Sprint(60_001-left, "ms")) }
		s.answer(s.goesAfter(0, s.prompt(100)), 429, append(leaving(100), "Retry-After: 1")...)
		if v := s.answer(s.goesAfter(time.Second, s.prompt(100)), 429, append(leaving(1100), "Retry-After: 1")...); len(v.Shared) > 0 {
			s.Error("it is taken to be shared")
		}
		first, second := s.goesAfter(time.Second, s.prompt(100)), s.goesAfter(refusalTime, s.prompt(100))
		s.answer(first, 200, leaving(2000)...)
		s.answer(second, 200, leaving(2200)...)
		if got := s.wait(s.prompt(3000)); got > 3*time.Second {
			s.Errorf("waited %v, though room comes in 2 s", got)
		}
	})
}

func TestAnOutrunBucketNeedNotNameAWait(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.prompt(1000)), 200, count("Tokens", 60_000, 59_000, "1.001s")...)
		s.answer(s.goesAfter(0, s.prompt(50_000)), 200, count("Tokens", 60_000, 9000, "51.001s")...)
		c := s.prompt(100)
		for i := range 4 {
			s.wait(c)
			if v := s.answer(c, 429, count("Tokens", 60_000, 0, "61.001s")...); !v.Uncounted {
				s.Errorf("refusal %d used up an attempt", i+1)
			}
		}
	})
}

func TestABucketIsNotWaitedForPastItsReset(t *testing.T) {
	tell(t, "", func(s *story) {
		var probes [10]*Call // which together are thought to cost far more than the bucket holds
		for i := range probes {
			probes[i] = s.prompt(20_000)
			s.wait(probes[i])
		}
		s.answer(probes[0], 200, count("Tokens", 60_000, 40_000, "20.001s")...)
		if v := s.answer(probes[9], 429, count("Tokens", 60_000, 1, "59.999s")...); time.Until(v.Reopens) > time.Minute {
			s.Errorf("it reopens in %v", time.Until(v.Reopens))
		}
	})
}

func TestASlowAnswersCountMayBeNew(t *testing.T) {
	tell(t, "", func(s *story) {
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 61, 50, "10.001s")...)
		s.answer(s.goesAfter(0, s.call("GET /")), 200, count("Requests", 61, 1, "59.001s")...)
		slow := s.goesAfter(0, s.call("GET /"))
		time.Sleep(3 * time.Second)
		s.answer(slow, 200, count("Requests", 61, 3, "57.001s")...)
		for range 3 {
			s.goesAfter(0, s.call("GET /"))
		}
		s.goesAfter(time.Second, s.call("GET /"))
	})
}

// spendWindow answers c as the first and only request of a window, whose reset is a Unix time.
func (s *story) spendWindow(c *Call, seconds int64) {
	header := count("Requests", 1, 0, fmt.Sprint(time.Now().Unix()+seconds))
	s.answer(c, 200, append(header, "Date: "+time.Now().UTC().Format(http.TimeFormat))...)
}

func TestAWindowThatAlwaysOpensAlikeIsTriedASecondEarly(t *testing.T) {
	const margin = 200 * time.Millisecond
	tell(t, "", func(s *story) {
		s.spendWindow(s.goesAfter(0, s.call("GET /")), 4)
		s.spendWindow(s.goesAfter(4*time.Second+margin, s.call("GET /")), 4)
		s.spendWindow(s.goesAfter(3*time.Second, s.call("GET /")), 4)

		fragile := s.call("GET /")
		fragile.request.Repeatable = false
		s.spendWindow(s.goesAfter(4*time.Second, fragile), 4)

		c := s.goesAfter(3*time.Second, s.call("GET /"))
		if v := s.answer(c, 429, append(count("Requests", 1, 0, "1"), "Retry-After: 1")...); !v.Uncounted {
			s.Error("finding out used up an attempt")
		}
		for _, wait := range []time.Duration{time.Second, 4 * time.Second, 4 * time.Second} {
			s.spendWindow(s.goesAfter(wait, s.call("GET /")), 4)
		}
	})
}

func TestOtherWindowsAreNotTriedEarly(t *testing.T) {
	for name, resets := range map[string][]int64{"by the clock": {2, 4, 4, 4}, "long": {21, 21, 21, 21}} {
		tell(t, "", func(s *story) {
			for _, seconds := range resets {
				c := s.call("GET /")
				_ = c.Wait()
				s.spendWindow(c, seconds)
			}
			start := time.Now()
			if _ = s.call("GET /").Wait(); time.Since(start) != time.Duration(resets[3])*time.Second {
				s.Errorf("%s: waited %v", name, time.Since(start))
			}
		})
	}
}
