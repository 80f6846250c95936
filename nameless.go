package cupo

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// nameless lists the open limiters that are on a program's store and whose policy
// has no name of its own. Counts are kept by name, so two of them with different
// policies would refuse each other's callers.
var nameless struct {
	sync.Mutex
	tenants []tenant
}

type tenant struct {
	limiter *Limiter
	store   store.Store
}

var errNameless = errors.New("cupo: a different policy uses this store under the same name or none, and they would share counts; " +
	"give each a Name of its own (in a file, name:, which is the file's by default)")

// hasOwnName is false for a policy with no name, or with that of its file, if it has one.
func hasOwnName(p *policy.Policy, path string) bool {
	return p.Name != "" && p.Name != strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// startNameless runs start, unless a different policy already goes by p's name in st.
func (l *Limiter) startNameless(p *policy.Policy, st store.Store, start func() error) error {
	nameless.Lock()
	defer nameless.Unlock()
	for _, t := range nameless.tenants {
		other := t.limiter.engine.Policy()
		if reflect.ValueOf(st).Comparable() && t.store == st && other.Name == p.Name && !reflect.DeepEqual(other, p) {
			return errNameless
		}
	}
	err := start()
	if err == nil {
		nameless.tenants = append(nameless.tenants, tenant{l, st})
	}
	return err
}

func (l *Limiter) leaveStore() {
	nameless.Lock()
	defer nameless.Unlock()
	nameless.tenants = slices.DeleteFunc(nameless.tenants, func(t tenant) bool { return t.limiter == l })
}
