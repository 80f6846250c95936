// Package history keeps who used what, and who was refused and why.
//
// A request is added to a tally in memory. Every few seconds the tallies become
// entries, which are merged into pages of the store's archive. There is a table of
// pages for each kind of record and period, so that only recent ones are written
// and old ones expire whole. All of that is here: a store only keeps the pages.
//
// Instants in a [Request] are microseconds of Unix time, and those stored are seconds.
package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/store"
)

// How long history is kept.
const (
	DefaultKeep = 400 * 24 * time.Hour
	MinKeep     = 24 * time.Hour
	MaxKeep     = 3660 * 24 * time.Hour
)

const (
	// writeEvery is about the most that a crash loses, and that another node is behind.
	writeEvery = 3 * time.Second
	// closeGrace is how long a stop waits for a store that fails.
	closeGrace = 2 * time.Second
)

// Others stands for the callers that are summed since there were too many.
var Others = caller.ID{Hi: caller.Everyone.Hi, Lo: 1}

// Blocked takes the place of a limit's name where a caller is refused by a block.
const Blocked = "(blocked)"

// A Book is one policy's history. It is safe for concurrent use.
type Book struct {
	archive store.Archive
	keep    int64 // seconds
	logger  *slog.Logger
	stripes [64]stripe

	writing sync.Mutex
	writer  string // names this process to the store
	pieces  uint64 // numbered so far
	backlog map[table]*backlog
	problem atomic.Pointer[error]

	// These are for a shared store. suspects says that it has lost one table, and so perhaps others.
	memory      memory
	audits      uint64
	suspects    bool
	erasures    map[caller.ID]int64 // those that have been followed, with their expiry
	hearingTime time.Duration

	stop    context.CancelFunc
	stopped chan struct{}
}

// Open starts a book that keeps days and windows for keep. A shared store is another
// process, which may lose what it was given while this one lives.
func Open(archive store.Archive, shared bool, keep time.Duration, logger *slog.Logger) *Book {
	ctx, stop := context.WithCancel(context.Background())
	b := &Book{
		archive: archive, keep: int64(keep / time.Second), logger: cmp.Or(logger, slog.Default()),
		writer: "~" + rand.Text()[:13], backlog: map[table]*backlog{}, stop: stop, stopped: make(chan struct{}),
	}
	if shared {
		b.memory, b.hearingTime = memory{}, hearingTime
	}
	go b.run(ctx)
	return b
}

func (b *Book) run(ctx context.Context) {
	defer close(b.stopped)
	b.writing.Lock()
	err := b.followErasures(ctx) // a forbidden command shows here, at start-up
	b.writing.Unlock()
	if err != nil && ctx.Err() == nil {
		b.report(err)
	}
	tick := time.NewTicker(writeEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			_ = b.Flush(ctx) // it is reported, and tried again
		}
	}
}

// Close writes what is left. The store stays open.
func (b *Book) Close() {
	b.stop()
	<-b.stopped
	for deadline := time.Now().Add(closeGrace); ; time.Sleep(closeGrace / 10) {
		err := b.flush(context.Background(), mostTables)
		if err == nil || b.isWritten() {
			return
		}
		if time.Now().After(deadline) {
			b.logger.Error("the history that could not be written is lost", "error", err)
			return
		}
	}
}

// Keep returns how long days and windows are kept.
func (b *Book) Keep() time.Duration { return time.Duration(b.keep) * time.Second }

// Problem returns why history is paused, or nil.
func (b *Book) Problem() error {
	if err := b.problem.Load(); err != nil {
		return *err
	}
	return nil
}

// report logs the start and the end of a pause.
func (b *Book) report(err error) {
	if err == nil {
		if b.problem.Swap(nil) != nil {
			b.logger.Info("history is being written again")
		}
	} else if b.problem.Swap(&err) == nil {
		b.logger.Error("history is paused; limits are still enforced, and this node holds its history until it can be written", "error", err)
	}
}
