package engine_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/store/memstore"
)

// A tally counts the alerts of any number of engines.
type tally struct{ atomic.Int64 }

func (n *tally) watch(c *engine.Config) {
	c.Alerts, c.Hook = true, func(e event.Event) {
		if e.Kind == event.Alerted {
			n.Add(1)
		}
	}
}

func (n *tally) is(t *testing.T, want int64, when string) {
	t.Helper()
	synctest.Sleep(5 * time.Second) // of the bubble's time; the store's clock stands still
	equal(t, "alerts "+when, n.Load(), want)
}

func alerting(t *testing.T, yaml string, story func(*testing.T, *api, *tally)) {
	synctest.Test(t, func(t *testing.T) {
		n := new(tally)
		a := serve(t, yaml, n.watch)
		defer a.engine.Close()
		story(t, a, n)
	})
}

var keyK = caller.Ref{Key: caller.Hash("k")}

func TestAnAlertGoesOncePerCallerMarkAndWindow(t *testing.T) {
	const yaml = "{key: {header: Key}, limits: {hour: {quota: 4, window: 1h, alert_at: [50%, 100%]}}}"
	alerting(t, yaml, func(t *testing.T, a *api, n *tally) {
		a.wait(59 * time.Minute)
		a.expect("200", "GET /", "Key: k")
		n.is(t, 0, "under the mark")
		a.expect("200", "GET /", "Key: k")
		n.is(t, 1, "at half")
		a.expect("200 200 429", "GET /", "Key: k")
		a.expect("200 200", "GET /", "Key: other")
		n.is(t, 3, "with two callers")

		node := serve(t, yaml, n.watch, func(c *engine.Config) { c.Store = a.store })
		defer node.engine.Close()
		equal(t, "reset", a.engine.Reset(t.Context(), engine.Subject{Ref: keyK}), nil)
		node.expect("200 200 200 200", "GET /", "Key: k")
		equal(t, "raise", a.engine.SetOverride(t.Context(), keyK, engine.Override{Quotas: map[string]int64{"hour": 5}}), nil)
		a.expect("200 429", "GET /", "Key: k")
		n.is(t, 3, "after a reset on another node, and a raise")

		a.wait(time.Minute)
		a.expect("200 200", "GET /", "Key: k")
		n.is(t, 3, "under half of the raised quota")
		a.expect("200", "GET /", "Key: k")
		n.is(t, 4, "in the next window")
	})
}

func TestACallerWhoHoversAtAMarkAlertsOncePerWindowLength(t *testing.T) {
	alerting(t, "limits: {l: {quota: 4, window: 1h, algorithm: bucket, alert_at: 100%}}", func(t *testing.T, a *api, n *tally) {
		a.expect("200 200 200", "GET /")
		for quarter := range int64(9) {
			a.expect("200 429", "GET /")
			n.is(t, 1+quarter/4, fmt.Sprint("in quarter ", quarter))
			a.wait(15 * time.Minute)
		}
	})
}

func TestARefundedRequestRaisesNoAlert(t *testing.T) {
	const yaml = `{key: {header: Key, invalid_status: 401}, cors_origins: "*", limits: {l: {quota: 1, window: 1h, algorithm: anchored, alert_at: 100%}}}`
	alerting(t, yaml, func(t *testing.T, a *api, n *tally) {
		a.expect("401 401", "GET /", "Key: k", "Answer: 401")
		a.send("OPTIONS /", "Origin: https://example.com", "Access-Control-Request-Method: GET")
		n.is(t, 0, "for a bad key and a preflight")
		a.expect("200", "GET /", "Key: k")
		n.is(t, 1, "once the key is good")
	})
}

func TestARequestWithoutHTTPRaisesAnAlertAtItsMark(t *testing.T) {
	alerting(t, "limits: {l: {quota: 100, window: 1h, alert_at: 7%}}", func(t *testing.T, a *api, n *tally) {
		for used := int64(1); used <= 8; used++ {
			a.engine.Admit(t.Context(), &engine.Request{Named: true, Key: "k"}, new(engine.Exchange))
			n.is(t, used/7, fmt.Sprint("at ", used))
		}
	})
}

func TestACostThatJumpsTwoMarksPostsBoth(t *testing.T) {
	posts := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Data map[string]any }
		_ = json.NewDecoder(r.Body).Decode(&body)
		posts <- fmt.Sprint(body.Data["fraction"], body.Data["used"], body.Data["quota"], " ", body.Data["reset"])
	}))
	defer receiver.Close()
	t.Setenv("CUPO_ALERT_SECRET", "whsec_"+strings.Repeat("A", 32))
	yaml := "{limits: {l: {quota: 100, window: 1h, cost_from: Rows, alert_at: [80%, 100%]}}, alerts: {url: '" + receiver.URL + "'}}"
	for _, a := range []*api{serve(t, yaml), serve(t, yaml, new(tally).watch)} { // the first is not live
		a.expect("200", "GET /", "Answer-Rows: 120")
		a.engine.Close()
	}
	equal(t, "posts", len(posts), 2)
	got := []string{<-posts, <-posts}
	slices.Sort(got)
	equal(t, "posts", strings.Join(got, ", "), "0.8 120 100 2027-03-01T11:00:00Z, 1 120 100 2027-03-01T11:00:00Z")
}

func TestALiveEngineNeedsTheWebhooksSecret(t *testing.T) {
	t.Setenv("CUPO_ALERT_SECRET", "")
	p := parse(t, "{limits: {l: {quota: 1, window: 1h}}, alerts: {url: 'http://127.0.0.1:1'}}")
	_, starting := engine.New(p, engine.Config{Store: memstore.New(), Alerts: true})
	a := serve(t, "limits: {l: {quota: 2, window: 1h}}", new(tally).watch)
	for _, err := range []error{starting, a.engine.Reload(p)} {
		equal(t, fmt.Sprint(err, " names the variable"), strings.Contains(fmt.Sprint(err), "CUPO_ALERT_SECRET"), true)
	}
	a.expect("200 200 429", "GET /")
}
