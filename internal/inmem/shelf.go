package inmem

import (
	"context"
	"sync"

	"github.com/cupo/cupo/store"
)

// A Shelf keeps records in memory. The zero Shelf is empty.
type Shelf struct {
	mu       sync.Mutex
	records  map[string]string
	watchers map[*watcher]bool
}

type watcher struct{ changed func(key, value string) }

// Shelf implements [store.Store]. The result is a *Shelf.
func (s *Store) Shelf(name string) store.Shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shelves[name] == nil {
		s.shelves[name] = new(Shelf)
	}
	return s.shelves[name]
}

// Apply implements [store.Shelf]. It never fails.
func (s *Shelf) Apply(_ context.Context, change store.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change.Was == "" || change.Was == s.records[change.Key] {
		s.set(change.Key, change.Value)
	}
	return nil
}

// Update implements [store.Shelf]. It never fails.
func (s *Shelf) Update(_ context.Context, key string, change func(old string) string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(key, change(s.records[key]))
	return nil
}

// Replace makes the shelf a copy of records.
func (s *Shelf) Replace(records map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.records {
		s.set(key, records[key])
	}
	for key, value := range records {
		s.set(key, value)
	}
}

func (s *Shelf) set(key, value string) {
	switch {
	case s.records[key] == value:
		return
	case value == "":
		delete(s.records, key)
	case s.records == nil:
		s.records = map[string]string{key: value}
	default:
		s.records[key] = value
	}
	for w := range s.watchers {
		w.changed(key, value)
	}
}

// Watch implements [store.Shelf].
func (s *Shelf) Watch(changed func(key, value string)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range s.records {
		changed(key, value)
	}
	if s.watchers == nil {
		s.watchers = map[*watcher]bool{}
	}
	w := &watcher{changed}
	s.watchers[w] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, w)
	}
}
