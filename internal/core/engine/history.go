package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/history"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// ErrNoHistory is the error of a question about history that is turned off.
var ErrNoHistory = errors.New("history is turned off")

// CheckKeep says whether history can be kept for so long.
func CheckKeep(keep time.Duration) error {
	if keep < history.MinKeep || keep > history.MaxKeep {
		return fmt.Errorf("history is kept for 1 to %d days", history.MaxKeep/(24*time.Hour))
	}
	return nil
}

func (e *Engine) openHistory(name string) error {
	archiver, ok := e.config.Store.(store.Archiver)
	if e.config.History == 0 {
		return nil
	}
	if !ok {
		return errors.New("cupo: the store cannot keep history, since it is no store.Archiver")
	}
	shared := e.contract.Load().local == nil
	e.history = history.Open(archiver.Archive(name), shared, e.config.History, e.config.Logger)
	return nil
}

// History returns the engine's, or nil if it keeps none.
func (e *Engine) History() *history.Book { return e.history }

// Shadow reports whether the deployment makes every limit a shadow one.
func (e *Engine) Shadow() bool { return e.config.Shadow }

// inShadow returns a policy like p in which no limit refuses.
func inShadow(p *policy.Policy) *policy.Policy {
	shadow := *p
	shadow.Limits = slices.Clone(p.Limits)
	for i := range shadow.Limits {
		shadow.Limits[i].Shadow = true
	}
	return &shadow
}

// HistoryOf returns the caller under which a subject's history is. A key leads to
// its account, if this node has met it and some limit counts by account.
func (e *Engine) HistoryOf(s Subject) (caller.ID, error) {
	switch k := e.accountBehind(s); {
	case e.history == nil:
		return caller.ID{}, ErrNoHistory
	case !e.hasCounters(s.Ref):
		return caller.ID{}, MistakeError("a network holds many callers: name one address")
	case k != nil && slices.ContainsFunc(e.Rules().Limits, func(l *rules.Limit) bool { return l.ByAccount }):
		return k.Caller, nil
	default:
		return e.idOf(s.Ref), nil
	}
}

// Forget erases the history of the very caller that is named, and what a lookup has said
// of it: a key does not lead to its account. It returns once that is stored. The counters stay.
func (e *Engine) Forget(ctx context.Context, s Subject) error {
	_, err := e.HistoryOf(s)
	if err == nil {
		err = e.forgetHistory(ctx, s)
	} else if e.Rules().Policy.Account.Lookup != nil && s.Key.IsHash() {
		err = nil // a lookup's answers are saved with history off, too
	}
	if err != nil {
		return err
	}
	if err := e.accounts.Forget(ctx, e.contract.Load().source, s.Key); err != nil {
		return err
	}
	return e.config.Store.Sync()
}

func (e *Engine) forgetHistory(ctx context.Context, s Subject) error {
	var limits []string
	for _, l := range e.Rules().Limits {
		limits = append(limits, l.Name)
	}
	var ids []caller.ID
	for _, n := range e.names(s) {
		ids = append(ids, n.id)
	}
	return e.history.Forget(ctx, ids, limits)
}

// A candidate is a caller to report on, such as one who may be among a limit's heaviest.
type candidate struct {
	holder  rules.Holder
	account *account.Known
}

// candidates returns up to n callers whom this node has met and, in a store that
// is shared, up to n whom history says that any node has.
func (e *Engine) candidates(ctx context.Context, c *contract, l *rules.Limit, n int) (all []candidate) {
	ids := c.counters.Heaviest(l.Index, n)
	if e.history != nil && c.local == nil {
		// While history cannot be read, this node's own callers are still worth showing.
		leaders, _ := e.history.Leaders(ctx, l.Name)
		for _, leader := range leaders[:min(max(n, 0), len(leaders))] {
			if !slices.Contains(ids, leader.ID) {
				ids = append(ids, leader.ID)
			}
		}
	}
	e.recallAccounts(ctx, ids...)
	for _, id := range ids {
		address, _ := id.Addr()
		all = append(all, candidate{rules.Holder{Key: id, Address: address}, e.accountWithCounter(l, id)})
	}
	e.recall(ctx, all)
	return all
}
