package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// pagesAtOnce keeps one call to a store short.
const pagesAtOnce = 128

// A backlog is what has yet to be merged into a table. It has the table's own
// bounds, so it stays small through a flood and an outage together.
type backlog struct {
	pages map[string][]entry
	// piece was sent, and may or may not have arrived. It is sent again just as it
	// was, under the same number, and the table remembers each writer's last number.
	piece  map[string][]entry
	number uint64
}

// queue adds entries, in any order, to a table's backlog.
func (b *Book) queue(t table, pages map[string][]entry, now int64) {
	waiting := b.backlog[t]
	if waiting == nil {
		waiting = &backlog{pages: map[string][]entry{}}
		b.backlog[t] = waiting
	}
	for name, entries := range pages {
		waiting.pages[name] = t.merged(waiting.pages[name], entries, now)
	}
}

// merged returns a page with some more entries, which are in any order.
func (t table) merged(page, more []entry, now int64) []entry {
	sortEntries(more)
	return t.trim(mergeEntries(make([]entry, 0, len(page)+len(more)), page, more, t.combine), now)
}

// Flush hands the store all that has been added. What it cannot is kept for the next time.
func (b *Book) Flush(ctx context.Context) error { return b.flush(ctx, auditSize) }

func (b *Book) flush(ctx context.Context, audited int) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	now := time.Now().Unix()
	b.collect(now)
	err := b.audit(ctx, audited, now)
	maps.DeleteFunc(b.backlog, func(t table, _ *backlog) bool { return t.sums() && b.expiry(t, nil) <= now })
	if len(b.backlog)+len(b.memory) > 0 || b.Problem() != nil {
		err = cmp.Or(b.write(ctx, now), err)
	}
	if ctx.Err() == nil {
		b.report(err)
	}
	return err
}

// catchUp lets a reader see this node's latest requests, if the store takes them.
func (b *Book) catchUp(ctx context.Context) {
	if b.Problem() == nil {
		_ = b.Flush(ctx) // it is reported
	}
}

func (b *Book) isWritten() bool {
	b.writing.Lock()
	defer b.writing.Unlock()
	return len(b.backlog) == 0
}

// write lists the tables and names the accounts before it writes their rows, so
// that a crash leaves no row that cannot be found or named.
func (b *Book) write(ctx context.Context, now int64) (err error) {
	var listed []entry
	for _, t := range slices.AppendSeq(slices.Collect(maps.Keys(b.backlog)), maps.Keys(b.memory)) { // the list can be lost too
		if t.hasCallers() {
			listed = append(listed, entry{t.id(), appendNumbers(nil, b.expiry(t, nil))})
		}
	}
	sortEntries(listed)
	if err := b.merge(ctx, contentsTable, map[string][]entry{shardNames[0]: listed}, 0, now); err != nil {
		return err
	}
	if err := b.drain(ctx, accountsTable, now); err != nil {
		return err
	}
	for t := range b.backlog { // on a cluster, one table can fail alone
		err = cmp.Or(err, b.drain(ctx, t, now))
	}
	return err
}

// drain sends a table's backlog, a piece at a time.
func (b *Book) drain(ctx context.Context, t table, now int64) error {
	waiting := b.backlog[t]
	if waiting == nil {
		return nil
	}
	// In order, so that two nodes at work on a table seldom want the same pages.
	for names := slices.Sorted(maps.Keys(waiting.pages)); waiting.piece != nil || len(names) > 0; {
		if waiting.piece == nil {
			b.pieces++
			waiting.piece, waiting.number = map[string][]entry{}, b.pieces
			for ; len(names) > 0 && len(waiting.piece) < pagesAtOnce; names = names[1:] {
				waiting.piece[names[0]] = waiting.pages[names[0]]
				delete(waiting.pages, names[0])
			}
		}
		err := b.merge(ctx, t, waiting.piece, waiting.number, now)
		if loss, ok := errors.AsType[lossError](err); ok {
			b.restore(t, loss.mark, now)
			names = slices.Sorted(maps.Keys(waiting.pages))
			continue
		}
		if err != nil {
			return err
		}
		b.memory.add(t, waiting.number, waiting.piece)
		waiting.piece = nil
	}
	delete(b.backlog, t)
	return nil
}

// merge adds a piece to a table, unless the table has it already or has lost an earlier one.
func (b *Book) merge(ctx context.Context, t table, piece map[string][]entry, number uint64, now int64) error {
	names := slices.Collect(maps.Keys(piece))
	if t.sums() {
		names = append(names, b.writer)
	}
	keep := time.Duration(max(b.expiry(t, piece)-now, 0)) * time.Second
	return b.archive.Update(ctx, t.name(), names, keep, func(pages [][]byte) (err error) {
		if t.sums() {
			mark := &pages[len(piece)]
			switch last := markIn(*mark); {
			case last >= number:
				return nil
			case b.memory.isAhead(t, last):
				return lossError{last}
			}
			*mark = appendNumbers(nil, int64(number))
		}
		var old, merged []entry
		for i, name := range names[:len(piece)] {
			if old, err = appendEntries(old[:0], pages[i]); err != nil {
				return err
			}
			merged = mergeEntries(merged[:0], old, piece[name], t.combine)
			pages[i] = pageOf(t.trim(merged, now))
		}
		return nil
	})
}
