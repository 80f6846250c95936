package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
	week   = 7 * day
)

// A kind is what a table's entries hold. Its letter is stored.
type kind byte

const (
	hours    kind = 'h' // a caller's cells in one hour
	days     kind = 'd' // in one day
	windows  kind = 'w' // in the windows that end on one day
	refusals kind = 'r' // a caller's runs of one day
	traffic  kind = 't' // each minute's cells, in one hour
	accounts kind = 'a' // an account's id, name and plan
	given    kind = 'g' // the plan and quotas that came with a caller's last request
	leaders  kind = 'l' // the highest counts, with a page for each limit
	contents kind = 'c' // the tables of callers, and when each expires
	erased   kind = 'e' // the callers who were erased lately
)

// The most keys, and the most brief callers, that a page has. Callers are spread
// unevenly, so a table is sure to hold only 10,000 and 100,000.
const (
	fewCallers  = 36
	manyCallers = 160
	mostLeaders = 256
)

// A table has the records of one kind, class and period.
type table struct {
	kind  kind
	class Class
	// period counts hours or days from 1970, and is zero for a kind that has none.
	period int64
}

func (t table) name() string {
	return string([]byte{byte(t.kind), '0' + byte(t.class), '.'}) + strconv.FormatInt(t.period, 10)
}

// id is the table's in the contents.
func (t table) id() caller.ID {
	return caller.ID{Hi: uint64(t.kind)<<8 | uint64(t.class), Lo: uint64(t.period)}
}

func tableOf(id caller.ID) table { return table{kind(id.Hi >> 8), Class(id.Hi), int64(id.Lo)} }

func (t table) span() (start, end int64) {
	if t.kind == hours || t.kind == traffic {
		return t.period * hour, (t.period + 1) * hour
	}
	return t.period * day, (t.period + 1) * day
}

// hasCallers reports whether the table is listed in the contents.
func (t table) hasCallers() bool {
	return t.kind == hours || t.kind == days || t.kind == windows || t.kind == refusals
}

// sums reports whether merging the same entries twice would count them twice.
func (t table) sums() bool { return t.hasCallers() || t.kind == traffic }

// expiry returns until when a table is kept, once it has been given a piece.
func (b *Book) expiry(t table, piece map[string][]entry) (latest int64) {
	_, end := t.span()
	switch {
	case !t.sums(): // its entries expire one by one
		for _, entries := range piece {
			for _, e := range entries {
				latest = max(latest, expiryOf(e.value))
			}
		}
		return latest
	case t.kind == traffic:
		return end + min(b.keep, 31*day)
	case t.kind == hours, t.kind == refusals, t.class == Brief:
		return end + min(b.keep, week)
	default:
		return end + b.keep
	}
}

// combine returns the value that stands for two of one id.
func (t table) combine(older, newer []byte) []byte {
	switch t.kind {
	case refusals:
		return combineRuns(older, newer)
	case accounts:
		return combineAccounts(older, newer)
	case contents, erased:
		return appendNumbers(nil, max(expiryOf(older), expiryOf(newer)))
	case leaders, given:
		return combineStandings(older, newer)
	default:
		return t.combineCells(older, newer)
	}
}

// expiryOf returns the number that starts a value in any table that does not sum.
func expiryOf(value []byte) int64 { return (&decoder{data: value}).number() }

// trim keeps a page within its bounds.
func (t table) trim(entries []entry, now int64) []entry {
	if !t.sums() {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return expiryOf(e.value) <= now })
	}
	switch {
	case t.kind == leaders:
		entries, _ = heaviest(entries, mostLeaders, func(value []byte) int64 { return standingOf(value).count })
	case t.kind == given:
		entries, _ = heaviest(entries, manyCallers, expiryOf)
	case t.class == Lasting:
	case t.kind == refusals:
		entries, _ = heaviest(entries, fewCallers, countRuns)
	case t.kind == hours:
		entries = t.sumLightest(entries, fewCallers)
	default:
		entries = t.sumLightest(entries, manyCallers)
	}
	return entries
}

// heaviest splits ordered entries into the n heaviest, still in order, and the
// rest. Others is always among the rest, unless there are no more than n.
func heaviest(entries []entry, n int, weigh func(value []byte) int64) (kept, rest []entry) {
	if len(entries) <= n {
		return entries, nil
	}
	weights := make([]int64, len(entries))
	for i, e := range entries {
		if weights[i] = -1; e.id != Others {
			weights[i] = weigh(e.value)
		}
	}
	sorted := slices.Sorted(slices.Values(weights))
	least := sorted[len(sorted)-n]
	above, _ := slices.BinarySearch(sorted, least+1)
	ties := n - (len(sorted) - above)
	for i, e := range entries {
		if weights[i] == least {
			ties--
		}
		if weights[i] > least || weights[i] == least && ties >= 0 {
			kept = append(kept, e)
		} else {
			rest = append(rest, e)
		}
	}
	return kept, rest
}

var contentsTable = table{kind: contents}

// tables returns the tables of callers that have not expired, in the order of their periods.
func (b *Book) tables(ctx context.Context, kinds ...kind) (tables []table, _ error) {
	now := time.Now().Unix()
	err := b.scan(ctx, []table{contentsTable}, shardNames[:1], func(_ table, e entry) {
		if t := tableOf(e.id); slices.Contains(kinds, t.kind) && expiryOf(e.value) > now {
			tables = append(tables, t)
		}
	})
	slices.SortStableFunc(tables, func(a, b table) int { return cmp.Compare(a.period, b.period) })
	return tables, err
}

// scan visits the entries of some pages of some tables.
func (b *Book) scan(ctx context.Context, tables []table, pages []string, visit func(table, entry)) error {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.name()
	}
	read, err := b.archive.Read(ctx, names, pages)
	var entries []entry
	for i := range read {
		for _, page := range read[i] {
			if entries, err = appendEntries(entries[:0], page); err != nil {
				return err
			}
			for _, e := range entries {
				visit(tables[i], e)
			}
		}
	}
	return cmp.Or(err, ctx.Err())
}
