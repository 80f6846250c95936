package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// auditSize is how many tables an audit looks at while nothing seems lost. Writing to a table checks it too.
const auditSize = 4

// A lossError says that a table's mark is behind what it has taken from this node.
type lossError struct{ mark uint64 }

func (lossError) Error() string { return "the store has lost history" }

func markIn(page []byte) uint64 { return uint64((&decoder{data: page}).number()) }

// audit finds what a shared store has lost of up to n tables, those that have waited
// longest, and queues it again. One loss makes it look at them all.
func (b *Book) audit(ctx context.Context, n int, now int64) error {
	if b.memory == nil {
		return nil
	}
	maps.DeleteFunc(b.memory, func(t table, _ *share) bool { return t.sums() && b.expiry(t, nil) <= now })
	b.memory.shrink(now)
	tables := slices.DeleteFunc(slices.Collect(maps.Keys(b.memory)), func(t table) bool { return !t.sums() })
	slices.SortFunc(tables, func(x, y table) int { return cmp.Compare(b.memory[x].checked, b.memory[y].checked) })
	if b.suspects {
		n = len(tables)
	}
	some := tables[:min(n, len(tables))]
	if err := b.followErasures(ctx); err != nil || len(some) == 0 {
		return err
	}
	b.audits++
	names := make([]string, len(some))
	for i, t := range some {
		names[i], b.memory[t].checked = t.name(), b.audits
	}
	marks, err := b.archive.Read(ctx, names, []string{b.writer})
	if err != nil {
		return err
	}
	for i, t := range some {
		if mark := markIn(marks[i][0]); b.memory.isAhead(t, mark) {
			b.restore(t, mark, now)
		}
	}
	if !b.suspects {
		return nil
	}
	if len(some) < len(tables) {
		return b.audit(ctx, len(tables), now)
	}
	// The accounts' table has no marks, and is none the worse for being told twice.
	b.queue(accountsTable, b.memory.takeAfter(accountsTable, 0), now)
	b.suspects = false
	b.logger.Warn("the store had lost history, and this node is putting back the part that it wrote and remembers; " +
		"what nodes that have since stopped wrote is gone, so give Redis persistence and maxmemory-policy noeviction")
	return nil
}

// restore queues again what a table with this mark has lost.
func (b *Book) restore(t table, mark uint64, now int64) {
	b.queue(t, b.memory.takeAfter(t, mark), now)
	b.suspects = true
}
