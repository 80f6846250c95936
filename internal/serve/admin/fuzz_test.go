package admin

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/serve/admin/api"
	"github.com/cupo/cupo/policy"
)

// FuzzBodies sends any body to each operation that takes one. A mistake must change
// nothing, and an override that is accepted must be the same when it is read and put back.
func FuzzBodies(f *testing.F) {
	for _, body := range []string{
		`{"quotas": {"hour": 5, "trial": "unlimited"}, "plan": "pro", "expires": "2027-03-01T00:00:00-03:00", "note": "a\nb"}`,
		`{"blocked": true, "suspended": {"quotas": {"hour": "unlimited"}, "expires": "9999-12-31T23:59:59Z"}}`,
		`{"limits": ["hour"]}`, `{"text": "Bearer k"}`, `{"quotas": {"hour": null}}`, "null", "",
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		withRig(t, func(r *rig) {
			put := "PUT /v1/overrides/" + idOf("k")
			var status int
			for _, line := range []string{"POST /v1/identify", "POST /v1/callers/" + idOf("k") + "/reset", put} {
				w := r.send("Bearer "+token, line, body)
				if status = w.Code; status >= 500 || !json.Valid(w.Body.Bytes()) {
					r.Fatalf("%s: %d %s", line, status, w.Body)
				}
			}
			list := func() string { return r.send("Bearer "+token, "GET /v1/overrides", "").Body.String() }
			var listed struct{ Overrides []json.RawMessage }
			before := list()
			if json.Unmarshal([]byte(before), &listed) != nil || (len(listed.Overrides) == 1) != (status == http.StatusOK) {
				r.Fatalf("after %d, the overrides are %s", status, before)
			}
			for _, o := range listed.Overrides {
				if w := r.send("Bearer "+token, put, string(o)); w.Code != http.StatusOK || list() != before {
					r.Errorf("putting back %s gives %d %s", o, w.Code, w.Body)
				}
			}
		})
	})
}

// FuzzHistoryQueries asks for any range of history. The answer must be a mistake, or rows that touch that range.
func FuzzHistoryQueries(f *testing.F) {
	f.Add("hour", "2000-01-01T00:00:00Z", "2000-01-01T00:00:00.5Z", "")
	f.Add("day", "0000-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", idOf("k"))
	f.Add("window", "1969-12-31T23:59:59Z", "", "account:a")
	f.Add("hour", "9999-01-01T00:00:00Z", "", "10.0.0.0/8")
	f.Fuzz(func(t *testing.T, by, from, to, who string) {
		withRig(t, func(r *rig) {
			p, _ := policy.Parse("kept.yaml", []byte(strings.Replace(testPolicy, "1h", "1d", 1)))
			e, err := engine.New(p, engine.Config{Store: r.store.Store, History: 400 * 24 * time.Hour})
			if err != nil {
				r.Fatal(err)
			}
			defer e.Close()
			r.engine, r.admin = e, Handler(Config{Engine: e, Monitor: NewMonitor(r.Context()), Store: func() StoreStats { return r.stats }, Token: token})
			r.spend("k", 5)
			pass(5 * time.Second)

			query := url.Values{}
			for name, value := range map[string]string{"by": by, "from": from, "to": to, "caller": who} {
				if value != "" {
					query.Set(name, value)
				}
			}
			w := r.send("Bearer "+token, "GET /v1/history?"+query.Encode(), "")
			var got api.Rows
			if json.Unmarshal(w.Body.Bytes(), &got) != nil || w.Code != http.StatusOK && w.Code != http.StatusBadRequest {
				r.Fatalf("got %d %s", w.Code, w.Body)
			}
			start, _ := time.Parse(time.RFC3339, from)
			end, _ := time.Parse(time.RFC3339, to)
			for _, row := range got.Rows {
				if !row.End.After(start) || !end.IsZero() && !row.Start.Before(end) {
					r.Errorf("%+v is outside the range", row)
				}
			}
		})
	})
}
