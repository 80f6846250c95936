// Package reload follows the files that a running server reads again.
package reload

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// settleTime is how long a file must stay as it is to be taken as whole.
	settleTime = 250 * time.Millisecond
	// absenceTime is how long it may be missing before that is a failure.
	absenceTime = 2 * time.Second
	// pollTime finds the changes that raise no event, such as on a network
	// file system or behind a swapped link to a parent folder.
	pollTime = 2 * time.Second

	maxBytes = 64 << 20 // more than any policy
)

// A File is a file whose changes are followed.
type File struct {
	path    string
	hangups chan os.Signal
	last    [sha256.Size]byte // of the last content or error that was handed over

	seen    os.FileInfo // nil while the file is missing
	changed time.Time   // zero once seen has been dealt with
}

// Open returns a file and its content. From then on, SIGHUP does not end the process.
func Open(path string) (*File, []byte, error) {
	f := &File{path: path, hangups: hangups()}
	content, err := read(path)
	f.last = sha256.Sum256(content)
	return f, content, err
}

// hangups is never stopped, or a signal would kill a server that is saving its counts.
func hangups() chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGHUP)
	return c
}

// Follow calls apply with the content, or the failure to read it, whenever
// that has changed and at each SIGHUP. It returns when ctx ends.
func (f *File) Follow(ctx context.Context, logger *slog.Logger, apply func([]byte, error)) {
	w := newWatcher(f.path, logger)
	defer w.close()
	f.follow(ctx, w, apply)
}

func (f *File) follow(ctx context.Context, w *watcher, apply func([]byte, error)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.hangups:
			content, err := f.reread()
			f.last = digest(content, err)
			apply(content, err)
		case event := <-w.events:
			if w.isOfFile(event) { // a rewrite can keep the size and the time
				f.changed = time.Now()
			} else if !movesNames(event) {
				continue
			}
		case _ = <-w.errors: // events were lost
			f.changed = time.Now()
		case <-timer.C:
			w.aim()
		}
		timer.Reset(f.look(w, apply))
	}
}

// look applies a change that has settled, and returns when to look again.
func (f *File) look(w *watcher, apply func([]byte, error)) time.Duration {
	f.stat()
	if f.changed.IsZero() || f.isStream() {
		return pollTime
	}
	wait := settleTime
	if f.seen == nil {
		wait = absenceTime
	}
	if left := wait - time.Since(f.changed); left > 0 {
		return min(left, settleTime)
	}
	if hasWriter(f.path) || w.writes.unfinished() {
		return settleTime
	}
	content, err := read(f.path)
	if f.stat() { // while it was being read
		return settleTime
	}
	f.changed = time.Time{}
	if sum := digest(content, err); sum != f.last {
		f.last = sum
		apply(content, err)
	}
	return pollTime
}

// stat reports whether the file differs from when it was last seen.
func (f *File) stat() (differs bool) {
	was := f.seen
	f.seen, _ = os.Stat(f.path)
	if was == nil || f.seen == nil {
		differs = was != f.seen
	} else {
		differs = !os.SameFile(was, f.seen) || was.Size() != f.seen.Size() || !was.ModTime().Equal(f.seen.ModTime())
	}
	if differs {
		f.changed = time.Now()
	}
	return differs
}

// isStream is true of a pipe, whose second reading could wait for ever.
func (f *File) isStream() bool {
	return f.seen != nil && !f.seen.Mode().IsRegular() && !f.seen.IsDir()
}

func (f *File) reread() ([]byte, error) {
	if f.stat(); f.isStream() {
		return nil, fmt.Errorf("%s is not a file that can be read again", f.path)
	}
	return read(f.path)
}

func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes))
}

func digest(content []byte, err error) [sha256.Size]byte {
	if err != nil {
		content = []byte(err.Error())
	}
	return sha256.Sum256(content)
}
