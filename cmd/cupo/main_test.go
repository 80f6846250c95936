package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"cupo": main}) }

// TestCommands runs the scripts in testdata against the real program.
func TestCommands(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:  "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each run takes a second
			return nil
		},
	})
}

// exits is the command "exits STATUS PROGRAM ARG...", for a program that must fail.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// An empty container and Windows have no zone files.
func TestTimeZonesAreEmbedded(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps").Output()
	if err != nil || !slices.Contains(strings.Fields(string(packages)), "time/tzdata") {
		t.Errorf("time/tzdata is not linked (%v)", err)
	}
}
