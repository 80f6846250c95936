package account

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// A rig is a source, and the application or issuer behind it, on a clock that waits for nobody.
type rig struct {
	*testing.T
	*Directory
	source  Source
	handler atomic.Pointer[http.HandlerFunc]
	log     strings.Builder
}

const byLookup = "key: {header: Authorization}\naccount: {lookup: {url: 'http://app/account'}}"

func with(t *testing.T, yaml string, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		memory := memstore.New()
		defer memory.Close()
		r := startNode(t, memory.Archive("p"), application, yaml)
		story(r)
		synctest.Wait()
		if strings.Contains(r.log.String(), "key-") {
			t.Errorf("the log has a key:\n%s", &r.log)
		}
	})
}

func startNode(t *testing.T, archive store.Archive, source http.HandlerFunc, yaml string) *rig {
	r := &rig{T: t}
	r.Directory = NewDirectory(slog.New(slog.NewTextHandler(&r.log, nil)), archive)
	t.Cleanup(r.Close)
	r.direct.RegisterProtocol("http", r)
	r.proxied.RegisterProtocol("http", r)
	r.answer(source)
	r.load(yaml)
	return r
}

func (r *rig) load(yaml string) {
	p, err := policy.Parse("p.yaml", []byte(yaml+"\nlimits: {day: {quota: 1, window: 1d}}\nplans: {pro: {day: 2}}"))
	if err == nil {
		r.source, err = r.Open(rules.Compile(p), r.source)
	}
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) answer(h http.HandlerFunc) { r.handler.Store(&h) }

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	(*r.handler.Load())(w, req)
	return w.Result(), req.Context().Err()
}

// application knows each key-NAME as the account NAME.
func application(w http.ResponseWriter, r *http.Request) {
	if id, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer key-"); ok {
		fmt.Fprintf(w, `{"id": %q, "plan": "pro"}`, id)
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// find returns the id of a key's account, "stranger" or "unverified".
func (r *rig) find(key string, from uint64) string {
	switch found := r.source.Find(r.Context(), Key{key, caller.HintOf(key), true, caller.ID{Lo: from}}); {
	case found.Account != nil:
		return found.Account.ID
	case found.Unverified:
		return "unverified"
	default:
		return "stranger"
	}
}

// want checks a finding, lets any refresh end, and returns how long the request waited.
func (r *rig) want(key, want string) time.Duration {
	r.Helper()
	began := time.Now()
	if got := r.find(key, 1); got != want {
		r.Fatalf("%.30s is %s, want %s\n%s", key, got, want, &r.log)
	}
	synctest.Wait()
	return time.Since(began)
}

func (r *rig) wantFailed(failed bool) {
	r.Helper()
	if err := r.source.Failure(); (err != nil) != failed {
		r.Fatalf("the source's failure is %v", err)
	}
}

func (r *rig) wantCalls(n int64) {
	r.Helper()
	if got := r.calls.Load(); got != n {
		r.Fatalf("the source was called %d times, want %d", got, n)
	}
}

func TestAKeyIsAskedAboutOnceInEachTTL(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.answer(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(100 * time.Millisecond)
			application(w, req)
		})
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() { r.find("key-a", 1) })
		}
		all.Wait()
		for range 590 {
			time.Sleep(time.Second)
			if r.want("key-a", "a") > 0 {
				r.Fatal("a request waited for a refresh")
			}
		}
		r.wantCalls(10)
	})
}

func TestAFailingLookupCostsNoKnownKeyItsAccount(t *testing.T) {
	says := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for name, failure := range map[string]http.HandlerFunc{
		"hung": hang, "500": status(500), "a redirect": status(302), "a page": says("<html>"), "nothing": says(""), "null": says("null"),
		"no id": says(`{"plan": "pro"}`), "a bad quota": says(`{"id": "a", "quotas": {"day": -1}}`),
	} {
		t.Run(name, func(t *testing.T) {
			with(t, byLookup, func(r *rig) {
				r.want("key-a", "a")
				r.answer(failure)
				for i := range 3 {
					if waited := r.want(fmt.Sprint("key-new", i), "unverified"); waited >= time.Second {
						r.Fatalf("waited %v", waited)
					}
					r.want("key-a", "a")
					time.Sleep(time.Second)
				}
				r.wantFailed(true)
				if r.want("key-b", "unverified") > 0 {
					r.Fatal("a request waited for a source that is known to be down")
				}
				time.Sleep(23 * time.Hour)
				r.want("key-a", "a")
				time.Sleep(time.Hour)
				r.want("key-a", "unverified")

				r.answer(application)
				time.Sleep(10 * time.Second)
				r.want("key-a", "unverified")
				r.want("key-a", "a")
				r.wantFailed(false)
			})
		})
	}
}

func TestKeysThatBreakTheLookupDoNotFailIt(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.want("key-a", "a")
		r.answer(status(500))
		for i := range maxMisses {
			r.want(fmt.Sprint("odd", i), "unverified")
		}
		r.want("one more", "stranger")
		r.wantFailed(false)
	})
}

func TestARevokedKeyLosesItsAccountButAWrongURLLosesNone(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		const ids = "abcdef"
		round := func(revoked string) {
			for id := range strings.SplitSeq(ids, "") {
				r.want("key-"+id, strings.Replace(id, revoked, "stranger", 1))
			}
		}
		round("none")
		r.answer(status(404))
		r.load(strings.Replace(byLookup, "/account", "/wrong", 1))
		for range 5 {
			time.Sleep(time.Minute)
			round("none")
		}
		r.wantFailed(true)
		r.want("key-new", "unverified")

		r.answer(func(w http.ResponseWriter, req *http.Request) {
			req.Header.Set("Authorization", strings.TrimSuffix(req.Header.Get("Authorization"), "-f"))
			application(w, req)
		})
		time.Sleep(time.Minute)
		for _, id := range ids {
			r.find("key-"+string(id), 1)
		}
		synctest.Wait()
		r.wantFailed(false)
		round("f")
	})
}

func TestAnAddressThatFindsNothingIsNotAskedAbout(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.want("key-a", "a")
		for i := range 10 * maxMisses {
			r.want(fmt.Sprint("made up ", i), "stranger")
		}
		r.wantCalls(1 + maxMisses)
		r.want("key-a", "a")
		if got := r.find("key-b", 2); got != "b" {
			r.Errorf("another address's key is %s", got)
		}
		time.Sleep(time.Minute)
		r.want("key-c", "c")
	})
}

func TestAnAddressGainsNoLookupsBySendingItsKeysAtOnce(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.answer(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(time.Millisecond)
			application(w, req)
		})
		var all sync.WaitGroup
		for i := range 3 * maxMisses {
			all.Go(func() { r.find(fmt.Sprint("made up ", i), 1) })
		}
		all.Wait()
		if calls := r.calls.Load(); calls < maxMisses || calls >= maxMisses+newCalls {
			r.Errorf("the source was called %d times", calls)
		}
	})
}

func TestAFloodFromManyAddressesNeitherFailsTheLookupNorHoldsUpARefresh(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.want("key-a", "a")
		time.Sleep(time.Minute)
		var inFlight, unverified atomic.Int64
		r.answer(func(w http.ResponseWriter, req *http.Request) {
			if inFlight.Add(1) > newCalls+refreshCalls {
				r.Error("too many calls at once")
			}
			time.Sleep(100 * time.Millisecond)
			inFlight.Add(-1)
			req.Header.Set("Authorization", req.Header.Get("Authorization")+"2")
			application(w, req)
		})
		var all sync.WaitGroup
		for i := range maxQueued + 100 {
			all.Go(func() {
				if r.find(fmt.Sprint("made up ", i), uint64(i+2)) == "unverified" {
					unverified.Add(1)
				}
			})
		}
		synctest.Wait()
		r.want("key-a", "a")
		time.Sleep(101 * time.Millisecond)
		r.want("key-a", "a2")
		all.Wait()
		time.Sleep(time.Second)
		if r.wantFailed(false); unverified.Load() > 2*newCalls {
			r.Errorf("%d made-up keys got quotas of their own", unverified.Load())
		}
	})
}

func TestATableStaysWithinItsBound(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const most = 1 << 10
	strangers, before := &table[struct{}]{most: most}, heap()
	for i := range uint64(50 * most) {
		strangers.put(hash{i, i}, struct{}{}, 0, 1)
	}
	if grown := heap() - before; strangers.size.Load() != most || grown > 200*most {
		t.Errorf("%d rows take %d bytes", strangers.size.Load(), grown)
	}
}

func TestTheKeyGoesWhereTheClientSentIt(t *testing.T) {
	t.Setenv("SECRET", "s3cret")
	for place, want := range map[string]string{
		"header: X-Key": "v=1 a&b  s3cret", "query: k": "k=a%26b&v=1   s3cret", "cookie: c": "v=1  c=a&b s3cret",
	} {
		with(t, "key: {"+place+"}\naccount: {lookup: {url: 'http://app/?v=1', secret_env: SECRET}}", func(r *rig) {
			var got string
			r.answer(func(_ http.ResponseWriter, req *http.Request) {
				got = strings.Join([]string{req.URL.RawQuery, req.Header.Get("X-Key"), req.Header.Get("Cookie"), req.Header.Get("Cupo-Secret")}, " ")
			})
			if r.source.Find(r.Context(), Key{Text: "a&b"}); got != want {
				r.Errorf("with %s the lookup got %q, want %q", place, got, want)
			}
		})
	}
}

func TestAccountsAsApplicationsWriteThem(t *testing.T) {
	santiago, _ := time.LoadLocation("America/Santiago")
	for text, want := range map[string]string{
		`{"id": 42, "plan": null, "other": [], "quotas": {"a": "7", "b": null}}`: "42  map[a:7] 0s",
		`{"id": "a", "quotas": {"a": "unlimited"}, "since": "2026-01-02"}`:       "a  map[a:2251799813685248] 24h0m0s",
		`{"id": "a", "plan": "pro", "since": "2026-01-02T00:00:00.5Z"}`:          "a pro map[] 21h0m0s",
		`{"id": "a", "since": "2026-01-02 00:00:00+00"}`:                         "a  map[] 21h0m0s",
		`{"id": "a", "since": 1767312000}`:                                       "a  map[] 21h0m0s",
		`{"id": "a", "since": 1767312000000}`:                                    errSince.Error(),
		`{"id": "a", "quotas": {"a": 1.5}}`:                                      errShape.Error(),
		`{"id": {"a": 1}}`:                                                       errShape.Error(),
	} {
		var a Account
		got := fmt.Sprint(a.UnmarshalJSON([]byte(text)))
		if got == "<nil>" {
			got = fmt.Sprintf("%s %s %v %v", a.ID, a.Plan, a.Quotas, time.Duration(newKnown(&a).MonthStart(santiago))*time.Microsecond)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
