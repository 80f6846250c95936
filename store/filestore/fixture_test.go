package filestore

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/internal/fixture"
	"github.com/cupo/cupo/store/storetest"
)

// No fixture may ever change.
func openFixture(t *testing.T, name string) *rig {
	path := filepath.Join(t.TempDir(), "api.db")
	packed := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/" + name)))))
	check(t, os.WriteFile(path, must(io.ReadAll(packed)), 0o600))
	return open(t, path, WithClock(new(storetest.Clock).Now))
}

// version1.db.gz was saved at the zero storetest.Clock under version1.yaml, after
// 7 requests by "alice" and 2 by "192.0.2.7".
func TestVersion1KeepsOpening(t *testing.T) {
	r, p := openFixture(t, "version1.db.gz"), must(policy.Load("testdata/version1.yaml"))
	for _, limit := range p.Limits {
		one := *p
		one.Limits = []policy.Limit{limit}
		lim := must(cupo.New(&one, cupo.WithStore(r.Store)))
		for key, used := range map[string]int64{"alice": 7, "192.0.2.7": 2} {
			if limit.Algorithm == policy.Concurrent {
				used = 0
			}
			if d := must(lim.Peek(t.Context(), key)); d.Remaining != 100-used {
				t.Errorf("%s has %d left of %s, want %d", key, d.Remaining, limit.Name, 100-used)
			}
		}
	}
}

func TestVersion1OverridesKeepOpening(t *testing.T) {
	fixture.Check(t, openFixture(t, "version1-overrides.db.gz").Store)
}
