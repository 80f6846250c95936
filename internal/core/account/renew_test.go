package account

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

func TestKeysInUseAreRenewedTogether(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		archive := &flaky{Archive: r.archive}
		r = startNode(r.T, archive, application, byLookup)
		const keys, hours = 20, 5
		for round := range hours + 1 {
			if round == 1 {
				archive.writes.Store(0)
			}
			for i := range keys {
				r.want(fmt.Sprint("key-", i), fmt.Sprint(i))
				time.Sleep(renewEvery/keys + time.Second)
			}
		}
		if n := archive.writes.Load(); n < hours || n > hours+1 {
			r.Errorf("the store had %d writes in %d hours", n, hours)
		}
	})
}

func TestOnlyANewAnswerBringsBackAnErasedRecord(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		r.want("key-acme", "acme")
		time.Sleep(2 * defaultTTL)
		r.want("key-acme", "acme") // whose refresh is held
		other := startNode(r.T, r.archive, application, byLookup)
		if err := other.Forget(r.Context(), other.source, caller.AccountRef("acme").Key); err != nil {
			r.Fatal(err)
		}
		time.Sleep(renewEvery)
		if stored := r.stored(); bytes.Contains(stored, []byte("acme")) {
			r.Errorf("the store has %s", stored)
		}
		r.want("key-acme", "acme")
		r.restart(hang, byLookup).want("key-acme", "acme")
	})
}

func TestAKeyStaysSavedOnANodeThatNeverRunsForAnHour(t *testing.T) {
	with(t, byLookup, func(r *rig) {
		for range 60 {
			r.want("key-a", "a")
			time.Sleep(renewEvery / 2)
			r = r.restart(application, byLookup)
		}
		r.Close()
		time.Sleep(longestMemory - staleAfter - renewEvery)
		r.restart(hang, byLookup).want("key-a", "a")
	})
}
