package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cupo/cupo/store/filestore"
)

// useStateFolder keeps a test away from the user's own state.
func useStateFolder(t *testing.T) {
	t.Helper()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("CUPO_STORE", "")
}

func TestSlipsAreNotTakenForFiles(t *testing.T) {
	for _, slip := range []string{
		"", "memroy", "Memory", "redis", "localhost", "localhost:6379", "192.0.2.1", "192.0.2.1:6379", "[::1]:6379", "::1",
		"redis:/host", "redis//host", "redis.internal", " redis://host", "valkey://host", "unix:///run/redis.sock",
		"file:quotas.db", "user:secret@host/0", "secret@cache.internal", "~/quotas.db", "${STATE}/quotas.db",
	} {
		if isFilePath(slip) {
			t.Errorf("%q was taken for a file", slip)
		}
	}
	for _, path := range []string{"quotas.db", "./memory", "./redis:6379", "../quotas", "state/quotas", "redis/quotas.db", t.TempDir()} {
		if !isFilePath(path) {
			t.Errorf("%q was not taken for a file", path)
		}
	}
}

func TestEachPolicyNameHasItsOwnSafeFile(t *testing.T) {
	if got := stateFileName("minute-and-day"); got != "minute-and-day.db" {
		t.Errorf("a plain name became %q", got)
	}
	long := strings.Repeat("a", 255)
	taken := map[string]string{}
	for _, name := range []string{"api", "API", "a-b", "a/b", `a\b`, "a b", "a.b", "..", "../api", "nul", "año", "aão", long + "1", long + "2"} {
		file := stateFileName(name)
		if !filepath.IsLocal(file) || filepath.Base(file) != file || len(file) > 100 {
			t.Errorf("%q became %q", name, file)
		}
		if other, clash := taken[strings.ToLower(file)]; clash {
			t.Errorf("%q and %q share %q", name, other, file)
		}
		taken[strings.ToLower(file)] = name
	}
}

func TestARelativeStateHomeIsIgnored(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "state")
	if folder, err := stateFolder(); err == nil && !filepath.IsAbs(folder) {
		t.Errorf("the state folder is %q", folder)
	}
}

func TestAStoreIsNamedWithoutSecrets(t *testing.T) {
	if got := withoutSecrets("rediss://user:secret@cache.invalid:6380/2?password=secret"); got != "rediss://cache.invalid:6380/2" {
		t.Errorf("got %q", got)
	}
}

func TestANewerFileCallsForAnUpgrade(t *testing.T) {
	if got := remedy(fmt.Errorf("quotas.db: %w", filestore.ErrNewer)); !strings.Contains(got, "Upgrade") {
		t.Errorf("got %q", got)
	}
}
