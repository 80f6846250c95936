package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	defaultAdmin  = "127.0.0.1:9090"
	tokenVariable = "CUPO_ADMIN_TOKEN"
	tokenFileName = "admin-token"
)

// usableToken is too long to guess, and fits in a header.
var usableToken = regexp.MustCompile(`^[!-~]{16,}$`)

// adminToken returns the token of the admin API: the environment's, or else
// the one in the state folder, which a server creates.
func adminToken(create bool) (string, error) {
	if token := os.Getenv(tokenVariable); token != "" {
		return checkToken(token, tokenVariable)
	}
	folder, err := stateFolder()
	if err != nil {
		return "", fmt.Errorf("there is no folder for the admin token: %w; set %s", err, tokenVariable)
	}
	path := filepath.Join(folder, tokenFileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !create {
			return "", fmt.Errorf("there is no admin token in %s: set %s to the server's, or start a server here with --admin", path, tokenVariable)
		}
		if err = createToken(path); err == nil {
			text, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", fmt.Errorf("admin token: %w; set %s instead", err, tokenVariable)
	}
	return checkToken(string(text), path)
}

func checkToken(text, source string) (string, error) {
	token := strings.TrimSpace(text)
	if !usableToken.MatchString(token) {
		return "", fmt.Errorf("the admin token in %s must be 16 or more ASCII characters with no spaces, such as those of `openssl rand -hex 16`", source)
	}
	return token, nil
}

// createToken writes a new token to path, unless another server gets there first.
func createToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), tokenFileName+".*") // mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(rand.Text() + "\n")
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// A link appears whole and, unlike a rename, never replaces another's token.
	if err = os.Link(draft.Name(), path); errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
