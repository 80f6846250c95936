package account

import (
	"fmt"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

// FuzzSavedPage starts a node on a store in which a key's page and its index hold any
// bytes. The node must know only sound accounts, and be able to save that key over them.
func FuzzSavedPage(f *testing.F) {
	key := spelling{caller.Hash("key-a"), true}
	name := pageOf(key.id)
	listed := fmt.Sprintf(`{%q: {"crc": 1, "oldest": 946684800}}`, name)
	for _, r := range []string{
		`{"account": {"id": "b", "plan": "pro", "quotas": {"day": "unlimited"}, "since": "2026-01-31"}, "at": "2000-01-01T00:00:00Z"}`,
		`{"account": {"id": "b"}, "at": "1999-01-01T00:00:00+03:00"}`, `{"account": {"id": "b"}, "at": "2999-01-01T00:00:00Z"}`,
		`{"account": null, "at": "2000-01-01T00:00:00Z"}`, "{}", "[",
	} {
		f.Add(fmt.Sprintf(`{%q: %s, "account:b": %[2]s, "10.0.0.0/8": %[2]s}`, key, r), listed)
	}
	f.Add("null", `{"": {}, "1": null}`)
	f.Fuzz(func(t *testing.T, pageText, indexText string) {
		with(t, byLookup, func(r *rig) {
			err := r.archive.Update(t.Context(), savedTable, []string{name, indexOf(name)}, longestMemory, func(data [][]byte) error {
				data[0], data[1] = []byte(pageText), []byte(indexText)
				return nil
			})
			if err != nil {
				r.Fatal(err)
			}
			r = r.restart(application, byLookup)
			if k := r.Owner(key.id); k != nil && k.Check() != nil {
				r.Errorf("the node knows %+v", k)
			}
			r.find("key-a", 1) // a saved account may serve once
			time.Sleep(time.Second)
			r.want("key-a", "a")
			r = r.restart(hang, byLookup)
			r.want("key-a", "a")
		})
	})
}
