package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// stateFolder returns where this user's cupo keeps what outlives a process.
// The folder may not exist yet.
func stateFolder() (string, error) {
	base, err := userStateFolder()
	return filepath.Join(base, "cupo"), err
}

func userStateFolder() (string, error) {
	// The XDG specification says to ignore a relative path.
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return folder, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	default:
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".local", "state"), err
	}
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9_-]+`)

// stateFileName names a policy's state file. A name that has to be changed for
// that gains a hash, so that two policies never meet in one file, even on a
// file system that ignores case.
func stateFileName(policyName string) string {
	const longest = 64
	safe := unsafeInFileName.ReplaceAllString(strings.ToLower(policyName), "-")
	safe = safe[:min(len(safe), longest)]
	if safe == policyName && filepath.IsLocal(safe) { // on Windows, "nul" is not
		return safe + ".db"
	}
	hash := sha256.Sum256([]byte(policyName))
	return fmt.Sprintf("%s+%x.db", safe, hash[:8])
}
