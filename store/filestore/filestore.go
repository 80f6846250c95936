// Package filestore keeps counters in memory, and saves them to a file behind
// the decisions.
//
// Close loses nothing, and a crash less than a second of counts. One process at
// a time can use a file.
package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// Open's errors match these. In each case it leaves the file as it was.
var (
	ErrLocked  = errors.New("it is in use by another process")
	ErrDamaged = errors.New("it is damaged, or is not a state file")
	ErrNewer   = errors.New("it was written by a newer version of cupo")
)

const (
	// saveDelay leaves most of a second for the save itself.
	saveDelay  = 300 * time.Millisecond
	retryDelay = 2 * time.Second
	// checkEvery is how often an idle store makes sure that its file is still there.
	checkEvery = 2 * time.Second
)

// A Store is a memory store that is kept on disk.
type Store struct {
	memory *inmem.Store
	path   string
	logger *slog.Logger

	mu     sync.Mutex // held while saving
	saver  saver
	stats  Stats
	closed bool
	// unsaved is history, by table, and archived says that there is more of it.
	unsaved  map[string]unsavedTable
	archived chan struct{}

	stop, stopped chan struct{}
	close         func() error
}

type config struct {
	memory []inmem.Option
	logger *slog.Logger
}

// An Option configures a Store.
type Option func(*config)

// WithMaxCallers is [memstore.WithMaxCallers].
func WithMaxCallers(n int) Option {
	return func(c *config) { c.memory = append(c.memory, inmem.WithMaxCallers(n)) }
}

// WithClock is [memstore.WithClock].
func WithClock(now func() time.Time) Option {
	return func(c *config) { c.memory = append(c.memory, inmem.WithClock(now)) }
}

// WithLogger says where to report that saving has failed or resumed, or that
// the file was lost and written again. The default is slog's.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// Open loads the state file at path. It creates the file and its folder, for
// their owner only, if they are missing.
func Open(path string, options ...Option) (*Store, error) {
	c := config{memory: []inmem.Option{inmem.WithJournal()}, logger: slog.Default()}
	for _, option := range options {
		option(&c)
	}
	s := &Store{
		memory: inmem.New(c.memory...), path: path, logger: c.logger,
		unsaved: map[string]unsavedTable{}, archived: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	l := loader{memory: s.memory}
	f, err := openFile(path, l.load, s.memory)
	if err != nil {
		_ = s.memory.Close()
		return nil, fmt.Errorf("state file %s: %w", path, err)
	}
	s.saver = newSaver(f, s.memory, l.records)
	s.close = sync.OnceValue(func() error {
		close(s.stop)
		<-s.stopped
		return errors.Join(s.Sync(), s.memory.Close(), s.closeFile())
	})
	go s.run()
	return s, nil
}

// Bind implements [store.Store].
func (s *Store) Bind(limits []store.Limit) store.Counters { return s.memory.Bind(limits) }

// Sync returns once every decision so far is on disk.
func (s *Store) Sync() error {
	if _, err := s.save(); err != nil {
		return fmt.Errorf("state file %s: %w", s.path, err)
	}
	return nil
}

// Close saves the counters and releases the file.
func (s *Store) Close() error { return s.close() }

func (s *Store) closeFile() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.saver.file.db.Close()
}

// Stats describes a store's table and its saving.
type Stats struct {
	memstore.Stats
	// Errors counts the saves that failed, and Failing says that the last one did.
	Errors  int64
	Failing bool
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Stats = memstore.Stats(s.memory.Stats())
	return s.stats
}

// run saves soon after each change, and when the file is lost.
func (s *Store) run() {
	defer close(s.stopped)
	var due <-chan time.Time
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-s.memory.Journal().Changed():
			if due == nil {
				due = time.After(saveDelay)
			}
		case <-s.archived:
			if due == nil {
				due = time.After(saveDelay)
			}
		case <-check.C:
			if due == nil && s.lost() {
				due = time.After(0)
			}
		case <-due:
			// Counted from the start of this save, so that a slow one is followed at once.
			due = time.After(saveDelay)
			if busy, err := s.save(); err != nil {
				due = time.After(retryDelay)
			} else if !busy {
				due = nil
			}
		}
	}
}

func (s *Store) lost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saver.file.lost()
}

func (s *Store) save() (busy bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return false, fs.ErrClosed
	case s.saver.file.lost():
		err = s.saver.recreate(s.logger)
	default:
		busy, err = s.saver.save()
	}
	if err == nil {
		err = s.saver.file.saveHistory(s.unsaved)
	}
	switch failed := s.stats.Failing; {
	case err != nil && !failed:
		s.logger.Error("cannot save the state file; limits are still enforced, but a restart would lose the counts from now on", "file", s.path, "error", err)
	case err == nil && failed:
		s.logger.Info("the state file is being saved again", "file", s.path)
	}
	if s.stats.Failing = err != nil; s.stats.Failing {
		s.stats.Errors++
	}
	return busy, err
}
