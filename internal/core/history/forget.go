package history

import (
	"context"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

// erasureLasts is how long other nodes have to hear that a caller was erased.
const erasureLasts = hour

var erasedTable = table{kind: erased}

// Forget erases all that is stored of a caller. limits are those whose leaders it may be among.
func (b *Book) Forget(ctx context.Context, id caller.ID, limits []string) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	now := time.Now().Unix()
	b.collect(now)
	b.erase(id)
	if err := b.announceErasure(ctx, id, now); err != nil {
		return err
	}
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

// announceErasure tells the other nodes never to put a caller back.
func (b *Book) announceErasure(ctx context.Context, id caller.ID, now int64) error {
	if b.memory == nil {
		return nil
	}
	return b.merge(ctx, erasedTable, map[string][]entry{shardNames[0]: {{id, appendNumbers(nil, now+erasureLasts)}}}, 0, now)
}

// followErasures erases each caller that has been announced since the last look.
func (b *Book) followErasures(ctx context.Context) error {
	heard := map[caller.ID]int64{}
	err := b.scan(ctx, []table{erasedTable}, shardNames[:1], func(_ table, e entry) {
		if heard[e.id] = expiryOf(e.value); heard[e.id] != b.erasures[e.id] {
			b.erase(e.id)
		}
	})
	if err == nil {
		b.erasures = heard
	}
	return err
}
