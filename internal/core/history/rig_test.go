package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/filestore"
	"github.com/cupo/cupo/store/memstore"
	"github.com/cupo/cupo/store/redisstore"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	monthly = &meter.Rule{Calendar: meter.Month, Zone: time.UTC}
	// yesterday is its first instant. Tests count from it, so the hour in which they run does not matter.
	yesterday = time.Now().UTC().Truncate(24 * time.Hour).Add(-24 * time.Hour)
)

// A node returns one more process's view of a store.
type node func() store.Archiver

func memoryNodes(t testing.TB) node {
	s := memstore.New()
	t.Cleanup(func() { s.Close() })
	return func() store.Archiver { return s }
}

func fileNodes(t testing.TB) node {
	s := openFile(t, filepath.Join(t.TempDir(), "api.db"))
	return func() store.Archiver { return s }
}

func openFile(t testing.TB, path string) *filestore.Store {
	s := must(filestore.Open(path, filestore.WithLogger(quiet)))
	t.Cleanup(func() { s.Close() })
	return s
}

func redisNodes(t testing.TB, url string) node {
	return func() store.Archiver {
		s := must(redisstore.Open(url, redisstore.WithLogger(quiet)))
		t.Cleanup(func() { s.Close() })
		return s
	}
}

var stores = map[string]func(testing.TB) node{
	"memory":  memoryNodes,
	"file":    fileNodes,
	"redis":   func(t testing.TB) node { return redisNodes(t, redistest.Start(t).URL) },
	"valkey":  func(t testing.TB) node { return redisNodes(t, redistest.StartValkey(t).URL) },
	"cluster": func(t testing.TB) node { return redisNodes(t, redistest.StartCluster(t).URL) },
}

// open starts a book that writes only when it is told to, and is never closed: its end is a crash.
func open(archive store.Archive) *Book {
	b := Open(archive, true, DefaultKeep, quiet)
	b.stop()
	<-b.stopped
	b.hearingTime, b.erasures = 0, map[caller.ID]int64{}
	return b
}

func account(id string) Who {
	hash, _ := caller.OfAccount(id)
	return Who{hash, Lasting}
}

func key(text string) Who { return Who{caller.Hash(text), Keys} }

// spend is a request that costs so much of a monthly limit.
func spend(who Who, at time.Time, cost int64) *Request {
	_, end := monthly.Span(at.UnixMicro())
	return &Request{At: at.UnixMicro(), Sender: who, Uses: []Use{{
		Who: who, Limit: "month", Window: Window{End: end, Rule: monthly}, Used: cost, Passed: true, Count: cost, Quota: 5, Until: end,
	}}}
}

func refuse(who Who, at time.Time) *Request {
	r := spend(who, at, 0)
	u := &r.Uses[0]
	r.Outcome, r.Route, u.Passed, u.Refused, u.Count, u.Origin, u.Plan = Refused, "GET /a", false, true, 5, "plan", "free"
	return r
}

func (r *Request) as(id, name string) *Request {
	r.Account = Account{ID: id, Name: name}
	return r
}

func rows(t testing.TB, b *Book, q Query) (all []Row) {
	t.Helper()
	for row, err := range b.Rows(t.Context(), q) {
		check(t, err)
		all = append(all, row)
	}
	return all
}

// totals returns what each caller used and was refused, after checking that every period gives the same.
func totals(t testing.TB, b *Book) (all map[string]string) {
	t.Helper()
	for _, by := range []Period{ByDay, ByHour, ByWindow} {
		used, refused, these := map[string]int64{}, map[string]int64{}, map[string]string{}
		for _, r := range rows(t, b, Query{By: by}) {
			used[r.Caller] += r.Used
			refused[r.Caller] += r.Refused
			these[r.Caller] = fmt.Sprintf("%d used, %d refused", used[r.Caller], refused[r.Caller])
		}
		if all != nil {
			same(t, fmt.Sprint("totals by period ", by), these, all)
		}
		all = these
	}
	return all
}

var errCut = errors.New("the connection was cut")

// A faulty archive fails the updates for which fails says so, before or after it has made them.
type faulty struct {
	store.Archive
	calls atomic.Int64
	fails func(call int64) (before, after bool)
}

func (f *faulty) Update(ctx context.Context, table string, pages []string, keep time.Duration, change func([][]byte) error) error {
	before, after := f.fails(f.calls.Add(1))
	if before {
		return errCut
	}
	if err := f.Archive.Update(ctx, table, slices.Clone(pages), keep, change); err != nil || !after {
		return err
	}
	return errCut
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
