package cli

import (
	"errors"
	"fmt"

	"github.com/cupo/cupo/policy"
)

// A policy's name is where its counts and overrides are kept, so a name that
// changes loses them, and one that two APIs share mixes them.

// keepName returns a check that refuses a reload under any name but the one in
// use, and then asks accept, which may be nil.
func keepName(name string, accept func(*policy.Policy) error) func(*policy.Policy) error {
	return func(p *policy.Policy) error {
		if p.Name != name {
			return fmt.Errorf("the name changed from %q to %q, which would drop all counts and overrides; change it back, or restart the server to begin without them", name, p.Name)
		}
		if accept == nil {
			return nil
		}
		return accept(p)
	}
}

// commonName is the name of every policy.yaml that gives none.
const commonName = "policy"

var errCommonName = errors.New(`this policy is called "policy", like every policy.yaml with no name, so it would share counts and overrides with any other in this Redis
Give it a name of its own, with a line such as: name: shop-api`)
