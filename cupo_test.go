package cupo_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
)

// get sends a request from peer, with header names and values in turn, and checks its status.
func (l limiter) get(want int, peer string, header ...string) {
	l.t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)
	r.RemoteAddr = peer
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	l.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	if w.Code != want {
		l.t.Fatalf("from %s with %q: got %d, want %d", peer, header, w.Code, want)
	}
}

const (
	oneAMinute = `limits: {minute: {quota: 1, window: 1m}}`
	client     = "192.0.2.1:1"
)

func TestAllowAndMiddlewareShareCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		byKey := open(t, "key: {header: Key}\n"+twoAMinute)
		byKey.get(200, client, "Key", "Bearer a")
		byKey.want("minute 0/2")(byKey.Allow(t.Context(), "a"))

		byAddress := open(t, oneAMinute)
		byAddress.want("minute 0/1")(byAddress.Allow(t.Context(), "192.0.2.1"))
		byAddress.get(429, client)
	})
}

func TestAnIdentityTakesThePlaceOfTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, "key: {header: Key}\nplans: {pro: {minute: 2}}\n"+oneAMinute,
			cupo.WithIdentity(func(r *http.Request) (id, plan string) { return r.Header.Get("User"), r.Header.Get("Plan") }))
		l.get(200, client, "User", "ana", "Key", "1")
		l.get(429, client, "User", "ana", "Key", "2", "Plan", "unknown")
		l.get(200, client, "User", "ana", "Plan", "pro")
		l.get(429, client, "User", "ana", "Plan", "pro")

		// Without an identity, the address counts.
		l.get(200, client, "Key", "3")
		l.get(429, client, "Key", "4")
	})
}

func TestWithAnIdentityAPolicyCountsByKeyWithoutNamingOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "api.yaml")
		if err := os.WriteFile(path, []byte(`limits: {minute: {quota: 1, window: 1m, per: [key, header.Team]}}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := cupo.Load(path); err == nil {
			t.Error("it loads with neither a key nor an identity")
		}
		lim, err := cupo.Load(path, cupo.WithIdentity(func(r *http.Request) (id, plan string) { return r.Header.Get("User"), "" }))
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		l := limiter{Limiter: lim, t: t}
		l.get(200, client, "User", "ana", "Team", "red")
		l.get(429, client, "User", "ana", "Team", "red")
		l.get(200, client, "User", "eva", "Team", "red")
	})
}

func TestOptionsSayHowTheAddressIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		l := open(t, oneAMinute, cupo.WithTrustedProxies("10.0.0.1", "10.1.0.0/16"), cupo.WithClientIPHeader("forwarded"),
			cupo.WithIPv6Prefix(64), cupo.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		l.get(200, "10.0.0.1:1", "Forwarded", `for="[2001:db8::1]"`)
		l.get(429, "10.1.2.3:1", "Forwarded", `for="[2001:db8::2]"`, "X-Forwarded-For", "192.0.2.9")
		l.get(200, "10.0.0.1:1", "Forwarded", `for="[2001:db8:0:1::1]"`)
		l.get(200, "10.0.0.2:1", "Forwarded", `for="[2001:db8::1]"`)
		if !strings.Contains(log.String(), "WithTrustedProxies") {
			t.Errorf("an untrusted proxy logged %q", log.String())
		}
	})
}

func TestReloadKeepsUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, twoAMinute)
		l.want("minute 0/2")(l.AllowN(t.Context(), "a", 2))
		raised := policy.ByAddress(policy.PerMinute(5))
		raised.Name = "api"
		if err := l.Reload(raised); err != nil {
			t.Fatal(err)
		}
		l.want("minute 2/5")(l.Allow(t.Context(), "a"))
		if err := l.Reload(policy.ByAddress(policy.PerMinute(9))); err == nil {
			t.Error("a reload changed the name, and so dropped the usage")
		}
		l.want("minute 1/5")(l.Allow(t.Context(), "a"))
	})
}

func TestBadSettingsFailAtTheStart(t *testing.T) {
	if _, err := cupo.Load("missing.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if _, err := cupo.New(policy.ByAddress(policy.PerMinute(-1))); err == nil {
		t.Error("a negative quota was accepted")
	}
	for cause, option := range map[string]cupo.Option{"my-proxy": cupo.WithTrustedProxies("my-proxy"), "129": cupo.WithIPv6Prefix(129)} {
		if _, err := cupo.New(policy.ByAddress(policy.PerMinute(1)), option); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v", cause, err)
		}
	}
}
