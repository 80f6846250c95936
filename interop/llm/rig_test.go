package llm

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/gateway"
	"github.com/cupo/cupo/internal/serve/server"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/filestore"
	"github.com/cupo/cupo/store/memstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func inEachFrontEnd(t *testing.T, text string, api http.Handler, test func(t *testing.T, base string)) {
	t.Run("gateway", func(t *testing.T) { test(t, startGateway(t, text, api, must(filestore.Open(t.TempDir()+"/state")))) })
	t.Run("middleware", func(t *testing.T) { test(t, startMiddleware(t, text, api, memstore.New())) })
}

func startMiddleware(t *testing.T, text string, api http.Handler, s store.Store) (base string) {
	lim := must(cupo.New(must(policy.Parse("api.yaml", []byte(text))), cupo.WithStore(s)))
	front := httptest.NewServer(lim.Middleware(api))
	t.Cleanup(func() { front.Close(); lim.Close(); s.Close() })
	return front.URL
}

func startGateway(t *testing.T, text string, api http.Handler, s store.Store) (base string) {
	e := must(engine.New(must(policy.Parse("api.yaml", []byte(text))), engine.Config{Store: s}))
	upstream, ln := httptest.NewServer(api), must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- gateway.Serve(ctx, ln, gateway.Config{Engine: e, Upstream: must(url.Parse(upstream.URL)), Server: server.Config{Logger: slog.New(slog.DiscardHandler)}})
	}()
	t.Cleanup(func() { stop(); _ = <-stopped; upstream.Close(); e.Close(); s.Close() })
	return "http://" + ln.Addr().String()
}

// used returns what a key has spent of each limit, once its calls have given back their slots of "open".
func used(t *testing.T, base, key string) map[string]int64 {
	all := map[string]int64{}
	redistest.Await(t, "the calls to finish", func() bool {
		r := must(http.NewRequestWithContext(t.Context(), "GET", base+"/usage", nil))
		r.Header.Set("Authorization", key)
		res := must(http.DefaultClient.Do(r))
		defer res.Body.Close()
		var usage struct {
			Limits map[string]struct{ Used int64 }
		}
		_ = json.NewDecoder(res.Body).Decode(&usage) // asking too often is refused
		for name, l := range usage.Limits {
			all[name] = l.Used
		}
		return res.StatusCode == 200 && all["open"] == 0
	})
	return all
}
