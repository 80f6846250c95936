package account

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// restart stops the node, and starts one on its store whose source answers like this.
func (r *rig) restart(source http.HandlerFunc, yaml string) *rig {
	r.Close()
	return startNode(r.T, r.archive, source, yaml)
}

func says(account string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, account) }
}

func (r *rig) stored() []byte {
	names := slices.Clone(indexNames)
	for i := range uint64(groups * pagesInGroup) {
		names = append(names, pageOf(caller.ID{Lo: i}))
	}
	tables, err := r.archive.Read(r.Context(), []string{savedTable}, names)
	if err != nil {
		r.Fatal(err)
	}
	return bytes.Join(tables[0], nil)
}

func TestARestartDuringAnOutageKeepsPlansForADay(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.answer(says(`{"id": 7, "name": "Acme", "plan": "pro", "quotas": {"day": "unlimited"}, "since": "2026-01-31"}`))
		r.want("key-a", "7")
		r = r.restart(hang, byLookup)
		if r.want("key-a", "7") > 0 {
			r.Error("a known key waited")
		}
		since, _ := parseSince("2026-01-31")
		if k := r.Owner(caller.Hash("key-a")); !k.is(&Account{"7", "Acme", "pro", policy.Quotas{"day": policy.Unlimited}, since}) || k.Since.Location() != wallClock {
			r.Errorf("the account came back as %+v", k)
		}
		if stored := r.stored(); bytes.Contains(stored, []byte("key-a")) {
			r.Errorf("the store has a key: %s", stored)
		}
		time.Sleep(longestMemory + renewEvery + saveEvery)
		r.want("key-a", "unverified")
		if stored := r.stored(); len(stored) > 0 {
			r.Errorf("after a day the store has %s", stored)
		}
	})
}

func TestAKeyInUseStaysSaved(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		for range 26 {
			r.want("key-a", "a")
			time.Sleep(time.Hour)
		}
		r.restart(status(500), byLookup).want("key-a", "a")
	})
}

func TestARevokedKeyIsNotRestoredButAWrongURLLosesNone(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		each := func() {
			for _, id := range []string{"a", "b", "c"} {
				r.want("key-"+id, id)
			}
			time.Sleep(2 * saveEvery)
		}
		each()
		r = r.restart(status(404), byLookup)
		each()
		r = r.restart(status(500), byLookup)
		each()

		r = r.restart(status(401), byLookup)
		r.want("key-a", "a")
		time.Sleep(2 * saveEvery)
		r = r.restart(status(500), byLookup)
		r.want("key-a", "unverified")
		r.want("key-b", "b")
	})
}

func TestANodeLearnsWhatAnotherHasSaved(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		other := startNode(r.T, r.archive, status(500), byLookup)
		acme, _ := caller.OfAccount("a")
		for _, plan := range []string{"free", "pro"} {
			r.answer(says(`{"id": "a", "plan": "` + plan + `"}`))
			r.want("key-a", "a")
			time.Sleep(defaultTTL + time.Second)
			other.Recall(r.Context(), other.source, acme)
			if k := other.Owner(acme); k == nil || k.Plan != plan {
				r.Errorf("the other node has %+v, want plan %s", k, plan)
			}
		}
		other.want("key-x", "unverified")
		other.want("key-y", "unverified")
		time.Sleep(2 * saveEvery)
		other.want("key-a", "a")
	})
}

// A flaky archive counts its writes, and refuses them while it is down.
type flaky struct {
	store.Archive
	down   atomic.Bool
	writes atomic.Int64
}

func (f *flaky) Update(ctx context.Context, table string, pages []string, keep time.Duration, change func([][]byte) error) error {
	if f.down.Load() {
		return errors.New("down")
	}
	f.writes.Add(1)
	return f.Archive.Update(ctx, table, pages, keep, change)
}

func TestOnlyChangesAreWrittenAndTheyOutlastTheStoresOutage(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		archive := &flaky{Archive: r.archive}
		archive.down.Store(true)
		r = startNode(r.T, archive, application, byLookup)
		for i := range 10 {
			r.want("key-a", "a")
			r.want(fmt.Sprint("made up ", i), "stranger")
			time.Sleep(defaultTTL)
			archive.down.Store(false)
		}
		if n := archive.writes.Load(); n != 1 {
			r.Errorf("the store had %d writes", n)
		}
		r.restart(hang, byLookup).want("key-a", "a")
	})
}

// A watched archive counts the pages that are asked for, without the indexes. Its updates wait for hold.
type watched struct {
	store.Archive
	pages atomic.Int64
	hold  chan struct{}
}

func (w *watched) count(names []string) {
	for _, name := range names {
		if name != indexOf(name) {
			w.pages.Add(1)
		}
	}
}

func (w *watched) Read(ctx context.Context, tables, pages []string) ([][][]byte, error) {
	w.count(pages)
	return w.Archive.Read(ctx, tables, pages)
}

func (w *watched) Update(ctx context.Context, table string, pages []string, keep time.Duration, change func([][]byte) error) error {
	<-w.hold
	w.count(pages)
	return w.Archive.Update(ctx, table, pages, keep, change)
}

func TestTheStoresWorkIsBehindRequestsAndFollowsTheChanges(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		archive := &watched{Archive: r.archive, hold: make(chan struct{})}
		r = startNode(r.T, archive, application, byLookup)
		for i := range 100 {
			if r.want(fmt.Sprint("key-", i), fmt.Sprint(i)) > 0 {
				r.Error("a request waited for the store")
			}
			time.Sleep(time.Second)
		}
		close(archive.hold)
		time.Sleep(2 * saveEvery)
		cutOff := startNode(r.T, archive, status(500), byLookup)
		cutOff.want("key-x", "unverified")
		cutOff.want("key-y", "unverified")

		archive.pages.Store(0)
		r.want("key-new", "new")
		time.Sleep(2 * renewEvery)
		cutOff.want("key-new", "new")
		if n := archive.pages.Load(); n != 4 {
			r.Errorf("%d pages were asked for, want the key's and the account's, once by each node", n)
		}
	})
}

func TestForgettingErasesAKeyOrAnAccountWithItsKeys(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		forget := func(who caller.ID) {
			if err := r.Forget(r.Context(), r.source, who); err != nil || r.Owner(who) != nil {
				r.Fatalf("error %v, and the node still has %v", err, r.Owner(who))
			}
		}
		r.want("key-d", "d")
		r.want("key-c", "c")
		r.answer(says(`{"id": "acme"}`))
		r.want("key-saved", "acme")
		r = r.restart(says(`{"id": "acme"}`), byLookup)
		r.want("key-unsaved", "acme")
		forget(caller.AccountRef("acme").Key)
		forget(caller.Hash("key-c"))
		time.Sleep(2 * saveEvery)
		if stored := r.stored(); bytes.Contains(stored, []byte("acme")) {
			r.Errorf("the store has %s", stored)
		}
		r.answer(status(500))
		for range 2 {
			for _, key := range []string{"key-saved", "key-unsaved", "key-c"} {
				r.want(key, "unverified")
			}
			r.want("key-d", "d")
			r = r.restart(status(500), byLookup)
		}
	})
}

func TestAFullPageKeepsItsNewestRecords(t *testing.T) {
	changes, k, start := map[spelling]change{}, newKnown(&Account{ID: "a"}), time.Now()
	key := func(i int) spelling { return spelling{id: caller.Hash(fmt.Sprint(i))} }
	for i := range pageRecords + 1 {
		changes[key(i)] = change{account: k, at: start.Add(time.Duration(i))}
	}
	p := decode[page]([]byte("damaged"))
	p.apply(changes, start)
	if _, kept := p[key(0).String()]; kept || len(p) != pageRecords {
		t.Errorf("the page has %d records; the oldest is kept: %v", len(p), kept)
	}
}

func TestSavedIssuerKeysCountOnlyWhileTheIssuerFails(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		first, second := newKey("1"), newKey("2")
		r.publish(first)
		r.load(byToken)
		synctest.Wait()
		for _, outage := range []http.HandlerFunc{hang, status(500)} {
			r = r.restart(outage, byToken)
			r.want(r.token(first, "a"), "a")
		}
		r.publish(second)
		r = r.restart(*r.handler.Load(), byToken)
		r.want(r.token(first, "a"), "stranger")

		time.Sleep(longestMemory)
		r = r.restart(hang, byToken)
		r.want(r.token(second, "a"), "unverified")
	})
}
