package admin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

const token = "the-token-of-the-tests"

const testPolicy = `
key: {header: Authorization}
limits:
  hour: {quota: 3, window: 1h}
  trial: {quota: 1, window: 1h, shadow: true}
plans:
  pro: {hour: 30}
`

// A rig is an admin handler and the API that it administers, on a fake clock.
type rig struct {
	*testing.T
	engine   *engine.Engine
	admin    http.Handler
	store    *flakyStore
	stats    StoreStats
	draining chan struct{}
	log      strings.Builder
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, store: &flakyStore{Store: memstore.New()}, draining: make(chan struct{})}
		defer r.store.Close()
		p, err := policy.Parse("test.yaml", []byte(testPolicy))
		if err != nil {
			t.Fatal(err)
		}
		m := NewMonitor(t.Context())
		if r.engine, err = engine.New(p, engine.Config{Store: r.store, Hook: m.Hook, Timed: m.Timed}); err != nil {
			t.Fatal(err)
		}
		defer r.engine.Close()
		r.admin = Handler(Config{
			Engine: r.engine, Monitor: m, Store: func() StoreStats { return r.stats }, Draining: r.draining,
			Token: token, Version: "v1", PolicyFile: "test.yaml", Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		})
		test(r)
	})
}

// pass moves the fake clock on.
func pass(d time.Duration) {
	synctest.Sleep(d)
}

// spend makes n requests of the API, and returns how many were admitted.
func (r *rig) spend(key string, n int) (admitted int) {
	limited := r.engine.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { admitted++ }))
	for range n {
		request := httptest.NewRequest("GET", "/", nil)
		request.Header.Set("Authorization", key)
		limited.ServeHTTP(httptest.NewRecorder(), request)
	}
	return admitted
}

// send makes a request such as "GET /healthz" of the admin handler.
func (r *rig) send(authorization, line, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	request, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	r.admin.ServeHTTP(w, request)
	return w
}

// ask returns the answer to an authorized request, which must have the given status.
func ask[T any](r *rig, status int, line, body string) (answer T) {
	r.Helper()
	w := r.send("Bearer "+token, line, body)
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != status || strings.Contains(w.Body.String(), ":null") {
		r.Fatalf("%s: got %d %s, want %d", line, w.Code, w.Body, status)
	}
	return answer
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func idOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("sha256:%x", sum[:15])
}

// A flakyStore fails its decisions while it is down.
type flakyStore struct {
	store.Store
	down     bool
	failures int
}

func (s *flakyStore) Bind(limits []store.Limit) store.Counters {
	return flakyCounters{s.Store.Bind(limits), s}
}

type flakyCounters struct {
	store.Counters
	store *flakyStore
}

func (c flakyCounters) Decide(ctx context.Context, charges []store.Charge) (int64, error) {
	if c.store.down {
		c.store.failures++
		return 0, errors.New("unplugged")
	}
	return c.Counters.Decide(ctx, charges)
}
