package cli

import (
	"strings"
	"testing"
)

func TestTheTokenFileIsOnlyForThisMachine(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir()) // with no token in it, nothing can be sent
	t.Setenv(tokenVariable, "")
	f := remoteFlags{admin: "cupo.invalid:9090"}
	if _, err := f.connect(usageCommand()); err == nil || !strings.Contains(err.Error(), "only to this machine") {
		t.Errorf("got %v", err)
	}
}
