// Package starter writes the policy that a new user begins with.
package starter

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cupo/cupo/policy"
)

// Policy is a valid policy whose optional parts are commented out.
//
//go:embed policy.yaml
var Policy []byte

// SchemaName is the file beside Policy that its first line sends editors to.
const SchemaName = "policy.schema.json"

// Write creates the policy at path, which must be new.
func Write(path string) error {
	err := create(path, Policy)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; name another file, or - for standard output", path)
	}
	return err
}

// WriteSchema creates the schema beside a policy and returns its path. One that
// is already there stays, and is an error only if it differs.
func WriteSchema(policyPath string) (string, error) {
	path, schema := filepath.Join(filepath.Dir(policyPath), SchemaName), policy.Schema()
	err := create(path, schema)
	if !errors.Is(err, fs.ErrExist) {
		return path, err
	}
	if old, _ := os.ReadFile(path); !bytes.Equal(old, schema) {
		return path, fmt.Errorf("%s is not this version's schema; cupo schema prints the current one", path)
	}
	return path, nil
}

// create leaves no half-written file, which a second try would refuse to replace.
func create(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
