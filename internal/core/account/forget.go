package account

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

// Forget erases what a lookup has said of a key, or of an account and all its keys,
// from the store and from this process. Their next request asks the lookup again.
func (d *Directory) Forget(ctx context.Context, source Source, who caller.ID) error {
	l, ok := source.(*lookup)
	if !ok || !who.IsHash() {
		return nil
	}
	s := &l.saved
	s.busy.Lock()
	defer s.busy.Unlock()

	isTheirs := func(k *Known) bool { return k != nil && k.Caller == who }
	l.known.deleteFunc(func(_ hash, e *entry) bool { return e.key == who || isTheirs(e.account) })
	d.accounts.deleteFunc(func(_ hash, k *Known) bool { return isTheirs(k) })
	d.owners.deleteFunc(func(place hash, k *Known) bool { return place == hashOfID(who) || isTheirs(k) })
	s.loaded.deleteFunc(func(place hash, c change) bool {
		return place == spelling{who, false}.place() || place == spelling{who, true}.place() || isTheirs(c.account)
	})
	s.queue.Lock()
	for _, queue := range []map[spelling]change{s.changes, s.renewals} {
		maps.DeleteFunc(queue, func(of spelling, c change) bool { return of.id == who || isTheirs(c.account) })
	}
	s.queue.Unlock()
	if d.archive == nil {
		return nil
	}
	return s.erase(ctx, who)
}

// erase goes through every page, since an account's keys may be in any.
func (s *saver) erase(ctx context.Context, who caller.ID) error {
	all, err := s.pagesBefore(ctx, time.Now().Add(s.memory())) // another node's clock may be ahead
	if err != nil {
		return err
	}
	return s.rewrite(ctx, all, func(_ string, p page) {
		maps.DeleteFunc(p, func(name string, r record) bool {
			var a Account
			return strings.TrimSuffix(name, bearerMark) == who.String() || a.UnmarshalJSON(r.Account) == nil && caller.AccountRef(a.ID).Key == who
		})
	})
}
