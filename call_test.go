package cupo_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

const metered = `
key: {header: K}
limits:
  calls: {quota: 5, window: 1000h, refund_status: [5xx]}
  rows: {quota: 100, window: 1000h}
  busy: {quota: 1, algorithm: concurrent}
routes: [{paths: [/export], limits: [rows, busy]}]`

// uses checks what who has used of each limit, in the policy's order.
func (l limiter) uses(who, want string) {
	l.t.Helper()
	usage, err := l.Usage(l.t.Context(), who)
	var used []int64
	for _, u := range usage {
		used = append(used, u.Used)
	}
	if got := strings.Trim(fmt.Sprint(used), "[]"); err != nil || got != want {
		l.t.Errorf("%s has used %q, %v; want %q", who, got, err, want)
	}
}

func (l limiter) handle(handler http.HandlerFunc, path string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest("GET", path, nil)
	for _, line := range header {
		if name, value, _ := strings.Cut(line, ": "); name == "Peer" {
			r.RemoteAddr = value
		} else {
			r.Header.Add(name, value)
		}
	}
	l.Middleware(handler).ServeHTTP(w, r)
	return w
}

func nothing(http.ResponseWriter, *http.Request) {}

func TestADescribedRequestTakesTheMiddlewaresSteps(t *testing.T) {
	l, ctx := open(t, metered), t.Context()
	export := cupo.Request{Method: "GET", Path: "/export", Key: "k"}
	call, err := l.Admit(ctx, export)
	if err != nil || !call.Decision().Allowed || call.SetCost("rows", 40) != nil {
		t.Fatalf("got %+v, %v", call.Decision(), err)
	}
	second, _ := l.Admit(ctx, cupo.Request{Path: "/export", Header: http.Header{"K": {"Bearer k"}}})
	if reply := second.Reply(); reply.Status != 429 || reply.Header["Retry-After"][0] != "1" || second.Decision().Limit != "busy" {
		t.Errorf("a second got %+v", reply)
	}
	call.Settle(ctx, 503, nil)
	l.uses("k", "0 40 1")
	_ = call.SetCost("rows", 70)
	call.Finish(ctx)
	call.Finish(ctx)
	l.uses("k", "0 70 0")

	call, _ = l.Admit(ctx, export)
	call.Refund()
	call.Finish(ctx)
	l.uses("k", "0 70 0")

	for limit, cost := range map[string]int64{"none": 1, "busy": 2, "rows": -1} {
		if call.SetCost(limit, cost) == nil {
			t.Errorf("a cost of %d under %s was taken", cost, limit)
		}
	}
	if call, err := l.Admit(ctx, cupo.Request{Cost: -1}); err == nil || call.Decision().Allowed {
		t.Error("a negative cost was taken")
	}
}

func TestAHandlerReadsItsDecisionAndReportsItsCost(t *testing.T) {
	l := open(t, metered+"\nheaders: {Rows: '${rows.remaining}'}")
	w := l.handle(func(w http.ResponseWriter, _ *http.Request) {
		call := cupo.CallOf(w)
		_ = call.SetCost("rows", 10)
		fmt.Fprint(w, call.Decision().Limit)
		_ = call.SetCost("rows", 30)
	}, "/export", "K: k")
	if got := w.Header().Get("Rows") + " " + w.Body.String(); got != "90 busy" {
		t.Errorf("got %q", got)
	}
	l.uses("k", "1 30 0")
	if call := cupo.CallOf(w); call != nil || !call.Decision().Allowed || call.SetCost("rows", 1) != nil {
		t.Error("a writer without a limiter has a call that does something")
	}
}

func TestAProgramWritesItsOwnRefusal(t *testing.T) {
	l := open(t, "limits: {none: {quota: 0, window: 1m}}", cupo.WithRefusal(func(w http.ResponseWriter, r *http.Request, call *cupo.Call) {
		http.Error(w, r.URL.Path+" "+call.Decision().Limit, call.Reply().Status)
	}))
	if w := l.handle(nothing, "/a"); w.Code != 429 || w.Body.String() != "/a none\n" || w.Header().Get("Retry-After") == "" {
		t.Errorf("got %d %q %v", w.Code, w.Body, w.Header())
	}
}

func TestAValidationErrorCanBeMatched(t *testing.T) {
	_, err := cupo.New(policy.ByAddress(policy.PerMinute(-1)))
	if fault, ok := errors.AsType[policy.Error](err); !ok || fault.Field != "limits.minute.quota" {
		t.Errorf("got %#v", err)
	}
}

func TestACopyThatFailsBeforeItsFirstByteIsNoAnswer(t *testing.T) {
	l := open(t, metered)
	w := l.handle(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := io.Copy(w, iotest.ErrReader(errBroken)); err != nil {
			w.WriteHeader(502)
		}
	}, "/", "K: k")
	l.uses("k", "0 0 0")
	long := strings.Repeat("x", 2000)
	whole := l.handle(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, iotest.HalfReader(strings.NewReader(long)))
	}, "/")
	if w.Code != 502 || whole.Body.String() != long {
		t.Errorf("got %d, and %d bytes of a whole copy", w.Code, whole.Body.Len())
	}
}

func TestAPlanGivesTheSameQuotaWithAndWithoutHTTP(t *testing.T) {
	l := open(t, "limits: {org: {quota: 1, window: 1000h, per: header.X-Org}}\nplans: {pro: {org: 9}}",
		cupo.WithIdentity(func(*http.Request) (string, string) { return "ana", "pro" }))
	l.want("org 8/9")(l.Allow(cupo.OnPlan(t.Context(), "pro"), "acme"))
	if got := l.handle(nothing, "/", "X-Org: acme").Header().Get("X-RateLimit-Remaining"); got != "7" {
		t.Errorf("%s remain over HTTP", got)
	}
}

func TestACommandReachesWhateverAllowCountedUnderTheSameText(t *testing.T) {
	for _, who := range []string{"192.0.2.7", "2001:db8::7", "token k", "Bearer k"} {
		l, ctx := open(t, "key: {header: Authorization}\nlimits: {l: {quota: 2, window: 1000h}}"), t.Context()
		l.want("l 1/2")(l.Allow(ctx, who))
		l.uses(who, "1")
		if err := errors.Join(l.Reset(ctx, who), l.SetOverride(ctx, who, cupo.Override{Blocked: true})); err != nil {
			t.Fatal(err)
		}
		l.uses(who, "0")
		l.want(" 0/0, retry in 1m0s")(l.Allow(ctx, who))
		if err := l.SetOverride(ctx, who, cupo.Override{Quotas: policy.Quotas{"l": 5}}); err != nil {
			t.Fatal(err)
		}
		l.want("l 4/5")(l.Allow(ctx, who))
	}
}

func TestABlockOfAKeyHoldsInEverySpelling(t *testing.T) {
	l := open(t, "key: {header: Authorization}\n"+twoAMinute)
	if err := l.SetOverride(t.Context(), "token k", cupo.Override{Blocked: true}); err != nil {
		t.Fatal(err)
	}
	if w := l.handle(nothing, "/", "Authorization: TOKEN  k x"); w.Code != 403 {
		t.Errorf("got %d", w.Code)
	}
}

func TestAProxyOnAUnixSocketCanBeTrusted(t *testing.T) {
	var log strings.Builder
	const one = "limits: {l: {quota: 1, window: 1000h}}"
	for want, l := range map[int]limiter{
		200: open(t, one, cupo.WithTrustedProxies("unix")),
		429: open(t, one, cupo.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))),
	} {
		l.handle(nothing, "/", "Peer: @", "X-Forwarded-For: 192.0.2.1")
		if w := l.handle(nothing, "/", "Peer: @", "X-Forwarded-For: 192.0.2.2"); w.Code != want {
			t.Errorf("another client got %d, want %d", w.Code, want)
		}
	}
	if !strings.Contains(log.String(), "proxy=unix") {
		t.Errorf("the log says %q", log.String())
	}
}

func TestTwoDifferentPoliciesWithoutANameCannotShareAStore(t *testing.T) {
	st := memstore.New()
	defer st.Close()
	start := func(name string, quota int64) (*cupo.Limiter, error) {
		p := policy.ByAddress(policy.PerMinute(quota))
		p.Name = name
		l, err := cupo.New(p, cupo.WithStore(st))
		if err == nil {
			t.Cleanup(func() { l.Close() })
		}
		return l, err
	}
	first, _ := start("", 1)
	if _, err := start("", 2); err == nil || !strings.Contains(err.Error(), "Name") {
		t.Errorf("got %v", err)
	}
	twin, err := start("", 1)
	if _, named := start("other", 2); err != nil || named != nil {
		t.Fatalf("the same policy got %v, and a named one %v", err, named)
	}
	first.Close()
	twin.Close()
	if _, err := start("", 2); err != nil {
		t.Errorf("once the first is closed, got %v", err)
	}
}

func TestADescribedRequestsHeadersMayBeInLowerCase(t *testing.T) {
	l, ctx := open(t, "key: {header: X-API-Key}\nlimits: {rows: {quota: 100, window: 1000h, cost_from: X-Rows}}"), t.Context()
	call, err := l.Admit(ctx, cupo.Request{Header: map[string][]string{"x-api-key": {"k"}}})
	if err != nil {
		t.Fatal(err)
	}
	call.Settle(ctx, 200, map[string][]string{"x-rows": {"7"}})
	call.Finish(ctx)
	l.uses("k", "7")
}

func TestAnOwnRefusalHasItsOwnContentType(t *testing.T) {
	l := open(t, "limits: {none: {quota: 0, window: 1h}}", cupo.WithRefusal(func(w http.ResponseWriter, _ *http.Request, call *cupo.Call) {
		w.WriteHeader(call.Reply().Status)
		_, _ = io.WriteString(w, "<p>Slow down.")
	}))
	if w := l.handle(nothing, "/"); w.Code != 429 || w.Header().Get("Content-Type") != "" || w.Header().Get("RateLimit") == "" {
		t.Errorf("got %d %v, want the policy's headers and no type for a body that is not the policy's", w.Code, w.Header())
	}
}

func TestANilPolicyIsAnError(t *testing.T) {
	if _, err := cupo.New(nil); err == nil || !strings.Contains(err.Error(), "nil") {
		t.Errorf("got %v", err)
	}
}
