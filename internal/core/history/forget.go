package history

import (
	"context"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

const (
	// erasureLasts is how long a node that is cut off has to hear that a caller was erased.
	erasureLasts = hour
	// hearingTime is how long any other takes.
	hearingTime = writeEvery + time.Second
)

var erasedTable = table{kind: erased}

// Forget erases all that is stored of a caller, who has these ids. limits are those whose leaders it may be among.
func (b *Book) Forget(ctx context.Context, ids []caller.ID, limits []string) error {
	if err := b.announceErasure(ctx, ids); err != nil {
		return err
	}
	b.writing.Lock()
	defer b.writing.Unlock()
	b.collect(time.Now().Unix())
	for _, id := range ids {
		b.erase(id)
		if err := b.eraseStored(ctx, id, limits); err != nil {
			return err
		}
	}
	return nil
}

func (b *Book) eraseStored(ctx context.Context, id caller.ID, limits []string) error {
	tables, err := b.tables(ctx, hours, days, windows, refusals)
	for _, t := range append(tables, leadersTable, accountsTable, givenTable) {
		if err != nil {
			return err
		}
		names := pageFor(id)
		if t == leadersTable {
			names = limits
		}
		err = b.archive.Update(ctx, t.name(), names, 0, func(pages [][]byte) error {
			for i, page := range pages {
				entries, err := appendEntries(nil, page)
				if err != nil {
					return err
				}
				pages[i] = pageOf(without(entries, id))
			}
			return nil
		})
	}
	return err
}

// erase removes a caller from all that this node has yet to write, or might write again.
func (b *Book) erase(id caller.ID) {
	for _, waiting := range b.backlog {
		for _, pages := range []map[string][]entry{waiting.pages, waiting.piece} {
			for name, entries := range pages {
				pages[name] = without(entries, id)
			}
		}
	}
	b.memory.erase(id)
}

func without(entries []entry, id caller.ID) []entry {
	return slices.DeleteFunc(entries, func(e entry) bool { return e.id == id })
}

// announceErasure tells the other nodes never to write or put back what they have of a caller,
// and waits for them to hear. If the store loses the announcement meanwhile, it is made again.
func (b *Book) announceErasure(ctx context.Context, ids []caller.ID) error {
	for heard := b.memory == nil; !heard; {
		now := time.Now().Unix()
		var news []entry
		for _, id := range ids {
			news = append(news, entry{id, appendNumbers(nil, now+erasureLasts)})
		}
		sortEntries(news)
		if err := b.merge(ctx, erasedTable, map[string][]entry{shardNames[0]: news}, 0, now); err != nil {
			return err
		}
		select {
		case <-time.After(b.hearingTime):
		case <-ctx.Done():
			return ctx.Err()
		}
		standing, err := b.readErasures(ctx)
		if err != nil {
			return err
		}
		heard = !slices.ContainsFunc(ids, func(id caller.ID) bool { return standing[id] < now+erasureLasts })
	}
	return nil
}

// readErasures returns the callers who have been announced, each with its announcement's expiry.
func (b *Book) readErasures(ctx context.Context) (map[caller.ID]int64, error) {
	all := map[caller.ID]int64{}
	return all, b.scan(ctx, []table{erasedTable}, shardNames[:1], func(_ table, e entry) { all[e.id] = expiryOf(e.value) })
}

// followErasures erases each caller that has been announced since the last look.
// Those at the first look were erased before this node began.
func (b *Book) followErasures(ctx context.Context) error {
	all, err := b.readErasures(ctx)
	if err != nil {
		return err
	}
	for id, expiry := range all {
		if b.erasures != nil && b.erasures[id] != expiry {
			b.erase(id)
		}
	}
	b.erasures = all
	return nil
}
