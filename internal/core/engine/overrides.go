package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/store"
)

// overrides is this node's index of a policy's records in the store.
type overrides struct {
	shelf store.Shelf
	stop  func()

	// These spare most decisions the lock.
	keys             atomic.Pointer[filter] // nil until a key has an override
	networks, blocks atomic.Int64
	any              atomic.Bool

	mu      sync.RWMutex
	entries rules.Directory
	records map[caller.Ref]*record
}

type record struct {
	Override
	expiry *time.Timer
}

// A filter has a bit set for each key that has had an override.
type filter [1 << 14]atomic.Uint64

func (f *filter) place(id caller.ID) (word *atomic.Uint64, bit uint64) {
	return &f[id.Lo/64%uint64(len(f))], 1 << (id.Lo % 64)
}

func watchOverrides(policyName string, config *Config) *overrides {
	o := &overrides{shelf: config.Store.Shelf("overrides " + policyName), records: map[caller.Ref]*record{}}
	o.stop = o.shelf.Watch(func(key, value string) {
		ref, err := caller.ParseRef(key)
		var stored *Override
		if err == nil {
			stored, err = decodeOverride(value)
		}
		if err != nil {
			config.Logger.Error("ignoring an override that cannot be read", "error", err)
			return
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.set(ref, stored, store.Change{Key: key, Was: value})
	})
	return o
}

// set puts in force what is left of an override, which may be nil. Once a part
// of it has expired, rewrite takes that part out of the store.
func (o *overrides) set(ref caller.Ref, stored *Override, rewrite store.Change) {
	if o.remove(ref); stored == nil {
		return
	}
	r := new(record)
	if next := stored.nextExpiry(); !next.IsZero() {
		r.expiry = time.AfterFunc(time.Until(next), func() {
			left, change := stored.at(next), rewrite
			o.mu.Lock()
			if o.records[ref] == r {
				o.set(ref, left, rewrite)
			}
			o.mu.Unlock()
			change.Value, _ = left.encode()                 // it was read from JSON
			_ = o.shelf.Apply(context.Background(), change) // if it stays, it stays expired
		})
	}
	left := stored.at(time.Now())
	if left == nil {
		return
	}
	r.Override = *left
	if !ref.Network.IsValid() {
		if o.keys.Load() == nil {
			o.keys.Store(new(filter))
		}
		word, bit := o.keys.Load().place(ref.Key)
		word.Or(bit)
	}
	o.records[ref] = r
	o.entries.Set(ref, &rules.Entry{Plan: r.Plan, Quotas: r.Quotas, Exempt: r.Exempt, Blocked: r.Blocked})
	o.count(ref, r, +1)
}

func (o *overrides) remove(ref caller.Ref) {
	r := o.records[ref]
	if r == nil {
		return
	}
	if r.expiry != nil {
		r.expiry.Stop()
	}
	delete(o.records, ref)
	o.entries.Delete(ref)
	o.count(ref, r, -1)
}

func (o *overrides) count(ref caller.Ref, r *record, n int64) {
	o.any.Store(len(o.records) > 0)
	if ref.Network.IsValid() {
		o.networks.Add(n)
	}
	if r.Blocked {
		o.blocks.Add(n)
	}
}

func (o *overrides) close() {
	o.stop()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.records {
		if r.expiry != nil {
			r.expiry.Stop()
		}
	}
}

// get returns a copy of the override that is kept under ref.
func (o *overrides) get(ref caller.Ref) (_ Override, ok bool) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if r := o.records[ref]; r != nil {
		return r.clone(), true
	}
	return Override{}, false
}

// mayHave is false for nearly every key that has no override.
func (o *overrides) mayHave(key caller.ID, isNetwork bool) bool {
	if isNetwork {
		return o.networks.Load() > 0
	}
	keys := o.keys.Load()
	if keys == nil {
		return false
	}
	word, bit := keys.place(key)
	return word.Load()&bit != 0
}

// find returns the entry of a holder's override, or nil.
func (o *overrides) find(h *rules.Holder) *rules.Entry {
	if !o.mayHave(h.Key, h.Address.IsValid()) && !o.mayHave(h.Alias.Key, h.Alias.Network.IsValid()) {
		return nil
	}
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.entries.Find(h)
}

func (o *overrides) blocked(h *rules.Holder) bool {
	t := o.find(h)
	return t != nil && t.Blocked
}
