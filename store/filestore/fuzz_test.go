package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

func everyRecord(memory *inmem.Store, visit func(inmem.Record)) {
	for part := range memory.Journal().Parts() {
		memory.Journal().Read(part, true, visit)
	}
}

// counts returns the counters that have not ended, by limit and caller.
func counts(memory *inmem.Store) map[string]store.State {
	all, now := map[string]store.State{}, new(storetest.Clock).Now().UnixMicro()
	everyRecord(memory, func(r inmem.Record) {
		for i, state := range r.States {
			if state.End > now {
				all[fmt.Sprint(r.Limits[i].Key, " ", r.Caller)] = state
			}
		}
	})
	return all
}

// What loads is saved and loaded again unchanged.
func FuzzChunk(f *testing.F) {
	end := new(storetest.Clock).Now().UnixMicro() + meter.Second
	for algorithm := range meter.Concurrent + 1 {
		var b batch
		group := []store.Limit{limits[0], {Key: "other", Rule: store.Rule{Algorithm: algorithm, Window: meter.Second}}}
		for _, key := range []string{"a", "b", "a", "c", "d", "e"} {
			b.add(inmem.Record{Limits: group, Caller: caller.Hash(key), States: []store.State{{End: end, Count: 1}, {End: end, Count: 2, Aux: 3}}})
		}
		f.Add(b.chunks()[0])
	}
	f.Add([]byte("[]\n0123456789abcdef"))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		load := func(chunks ...[]byte) (*inmem.Store, error) {
			l := loader{memory: inmem.New(inmem.WithJournal(), inmem.WithMaxCallers(4), inmem.WithClock(new(storetest.Clock).Now))}
			defer l.memory.Close()
			for _, chunk := range chunks {
				if err := l.load(chunk); err != nil {
					return nil, err
				}
			}
			return l.memory, nil
		}
		first, err := load(chunk)
		if err != nil {
			return
		}
		var b batch
		everyRecord(first, b.add)
		second, err := load(b.chunks()...)
		check(t, err)
		if want, got := counts(first), counts(second); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

// A file with a patch over it or its end cut off is refused and left as it is,
// or else holds what it held at one of its last two commits and can be saved again.
func FuzzFile(f *testing.F) {
	describe := func(s *Store) string {
		var records []string
		s.Shelf("notes").Watch(func(key, value string) { records = append(records, key+"="+value) })()
		return fmt.Sprint(counts(s.memory), slices.Sorted(slices.Values(records)))
	}
	r := open(f, tempPath(f), WithClock(new(storetest.Clock).Now), WithMaxCallers(1000))
	check(f, r.Shelf("notes").Apply(f.Context(), store.Change{Key: "blocked", Value: "yes"}))
	var commits []string
	for who := range 3 {
		r.do(store.Enforce, who)
		check(f, r.Sync())
		commits = append(commits, describe(r.Store))
	}
	check(f, r.Close())
	good := must(os.ReadFile(r.path))

	// The seeds change each name, and the head of each page.
	for _, name := range []string{"cupo", "log", "first", "shelves", "notes", "blocked", "yes", "hour"} {
		for at := range good {
			if bytes.HasPrefix(good[at:], []byte(name)) {
				f.Add(uint16(at), []byte{1}, uint16(0))
			}
		}
	}
	for at := 0; at < min(len(good), 1<<16); at += os.Getpagesize() {
		f.Add(uint16(at+10), []byte{1}, uint16(0))
		f.Add(uint16(at+15), []byte{0x7f}, uint16(0))
		f.Add(uint16(0), []byte{}, uint16(at))
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut uint16) {
		data := slices.Clone(good)
		for i, b := range patch {
			data[(int(at)+i)%len(data)] ^= b
		}
		data = data[:len(data)-int(cut)%len(data)]
		path := filepath.Join(t.TempDir(), "api.db")
		check(t, os.WriteFile(path, data, 0o600))
		s, err := Open(path, WithClock(new(storetest.Clock).Now), WithMaxCallers(1000))
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) || !bytes.Equal(data, must(os.ReadFile(path))) {
				t.Errorf("got %v, want ErrDamaged and the same file", err)
			}
			return
		}
		defer s.Close()
		if got := describe(s); !slices.Contains(commits[1:], got) {
			t.Errorf("it holds %s, want %s", got, commits[2])
		}
		(&rig{t, s, s.Bind(limits)}).do(store.Enforce, 1)
		check(t, s.Sync())
	})
}
