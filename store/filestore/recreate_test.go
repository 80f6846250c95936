//go:build unix

package filestore_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/filestore"
)

// A server uses a file store through its exported API alone.
type server struct {
	*testing.T
	*filestore.Store
	log strings.Builder
}

func start(t *testing.T, path string) *server {
	t.Helper()
	s := &server{T: t}
	var err error
	s.Store, err = filestore.Open(path, filestore.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil))))
	s.check(err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *server) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// add charges a caller, and returns what it has used.
func (s *server) add(who string, n int64) int64 {
	day := store.Limit{Key: "day", Rule: store.Rule{Algorithm: meter.Anchored, Window: 86400 * meter.Second}}
	charges := []store.Charge{{Caller: caller.Hash(who), Quota: 100, Cost: 1, Mode: store.Adjust, Delta: n}}
	_, err := s.Bind([]store.Limit{day}).Decide(s.Context(), charges)
	s.check(err)
	return charges[0].Used
}

func (s *server) note(value string) error {
	return s.Shelf("notes").Apply(s.Context(), store.Change{Key: "note", Value: value})
}

// left expects what a start would find if the server were killed now.
func (s *server) left(path string, alice, bob int64, note string) {
	s.Helper()
	data, err := os.ReadFile(path)
	s.check(err)
	path = filepath.Join(s.TempDir(), "copy.db")
	s.check(os.WriteFile(path, data, 0o600))
	next, found := start(s.T, path), ""
	next.Shelf("notes").Watch(func(_, value string) { found = value })()
	if a, b := next.add("alice", 0), next.add("bob", 0); a != alice || b != bob || found != note {
		s.Fatalf("the file has %d, %d and %q; want %d, %d and %q", a, b, found, alice, bob, note)
	}
}

// used returns a server that has saved a count and a record.
func used(t *testing.T, path string) *server {
	s := start(t, path)
	s.add("alice", 7)
	s.check(s.note("kept"))
	settle()
	return s
}

func settle() {
	synctest.Sleep(3 * time.Second)
}

var losses = map[string]func(path string) error{
	"folder deleted": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	"folder moved":   func(path string) error { return os.Rename(filepath.Dir(path), filepath.Dir(path)+".old") },
	"file deleted":   os.Remove,
	"file moved":     func(path string) error { return os.Rename(path, path+".old") },
	"file emptied":   func(path string) error { return os.Truncate(path, 0) },
	"file cut short": func(path string) error { return os.Truncate(path, int64(2*os.Getpagesize())) },
	"file written over": func(path string) error {
		return os.WriteFile(path, make([]byte, 1<<20), 0o600)
	},
	"file replaced by a copy": func(path string) error {
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path+".new", data, 0o600), os.Rename(path+".new", path))
	},
}

func TestALostFileIsWrittenAgain(t *testing.T) {
	for loss, lose := range losses {
		for when, then := range map[string]func(s *server, path string){
			"idle": func(s *server, path string) {
				settle()
				s.left(path, 7, 0, "kept")
			},
			"busy": func(s *server, path string) {
				for bob := range int64(3) {
					s.add("bob", 1)
					synctest.Sleep(time.Second)
					s.left(path, 7, bob+1, "kept")
				}
				s.check(s.note("changed"))
				s.left(path, 7, 3, "changed")
				if _, err := filestore.Open(path); !errors.Is(err, filestore.ErrLocked) {
					s.Errorf("a second Open gave %v", err)
				}
			},
			"stopping": func(s *server, path string) {
				s.check(s.Close())
				s.left(path, 7, 0, "kept")
			},
		} {
			t.Run(loss+"/"+when, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					path := filepath.Join(t.TempDir(), "state", "api.db")
					s := used(t, path)
					s.check(lose(path))
					then(s, path)
					s.check(s.Close())
					if log := s.log.String(); strings.Count(log, "written again") != 1 || s.Stats().Errors != 0 {
						t.Errorf("%+v, and the log says:\n%s", s.Stats(), log)
					}
					if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
						t.Errorf("the file is %v, %v", info, err)
					}
				})
			})
		}
	}
}

func TestARecordMadeJustAfterADeletionIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "api.db")
		s := used(t, path)
		s.check(errors.Join(os.Remove(path), s.note("changed")))
		settle()
		s.left(path, 7, 0, "changed")
	})
}

func TestALinkToALostFileLeadsToItAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, target := filepath.Join(t.TempDir(), "api.db"), filepath.Join(t.TempDir(), "volume", "api.db")
		s := used(t, target)
		s.check(errors.Join(s.Close(), os.Symlink(target, link)))
		s = start(t, link)
		s.check(os.RemoveAll(filepath.Dir(target)))
		settle()
		s.left(target, 7, 0, "kept")
		s.add("bob", 1)
		s.check(errors.Join(os.Remove(link), s.Close()))
		s.left(link, 7, 1, "kept")
	})
}

func TestAnotherServersFileIsNeverLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "api.db")
		first := used(t, path)
		first.check(os.Remove(path))
		second := start(t, path)
		second.add("bob", 2)
		settle()
		if err := first.Sync(); !errors.Is(err, filestore.ErrLocked) || !first.Stats().Failing {
			t.Errorf("Sync gave %v, and the stats are %+v", err, first.Stats())
		}
		second.left(path, 0, 2, "")

		second.check(second.Close())
		settle()
		first.left(path, 7, 0, "kept")
		aside, _ := filepath.Glob(path + ".replaced-*")
		if len(aside) != 1 {
			t.Fatalf("set aside: %v", aside)
		}
		second.left(aside[0], 0, 2, "")
	})
}

func TestAFolderThatCannotBeMadeIsAnErrorUntilItIsPutBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "state")
		path := filepath.Join(folder, "api.db")
		s := used(t, path)
		s.check(errors.Join(os.Rename(folder, folder+".old"), os.WriteFile(folder, nil, 0o600)))
		if s.add("bob", 1); s.Sync() == nil {
			t.Error("Sync succeeded with nowhere to save")
		}
		s.check(errors.Join(os.Remove(folder), os.Rename(folder+".old", folder)))
		settle()
		s.left(path, 7, 1, "kept")
	})
}

func TestAClosedStoreLeavesThePathAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "api.db")
	s := start(t, path)
	s.check(errors.Join(s.Close(), os.Remove(path)))
	_ = s.Sync()
	if _, err := os.Stat(path); err == nil {
		t.Error("the file is back")
	}
}
