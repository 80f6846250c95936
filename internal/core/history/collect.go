package history

import (
	"math"
	"slices"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
)

// A collection turns tallies into entries.
type collection struct {
	keep    int64
	now     int64
	pages   map[table]map[string][]entry
	minutes map[int64][]cell // of traffic
	values  []byte           // room for them, to save allocations
	names   map[string][]byte
	starts  map[Window]int64
	floors  map[string]int64 // by limit, the count that a caller must pass to be a leader
}

// collect moves the tallies into the backlog.
func (b *Book) collect(now int64) {
	c := collection{
		keep: b.keep, now: now, pages: map[table]map[string][]entry{},
		minutes: map[int64][]cell{}, names: map[string][]byte{}, starts: map[Window]int64{}, floors: map[string]int64{},
	}
	for i := range b.stripes {
		taken := b.stripes[i].take()
		for id, t := range taken.callers {
			c.addCaller(id, t)
		}
		for _, m := range taken.minutes {
			for o, n := range m.outcomes {
				if n > 0 {
					c.minutes[m.minute] = addCell(c.minutes[m.minute], &cell{limit: outcomeCell(Outcome(o)), used: n})
				}
			}
		}
	}
	for m, cells := range c.minutes {
		t := table{kind: traffic, period: m * minute / hour}
		c.add(t, shardNames[0], caller.ID{Lo: uint64(m)}, t.valueOf(cells))
	}
	for t, pages := range c.pages {
		b.queue(t, pages, now)
	}
}

func (c *collection) add(t table, page string, id caller.ID, value []byte) {
	pages := c.pages[t]
	if pages == nil {
		pages = map[string][]entry{}
		c.pages[t] = pages
	}
	pages[page] = append(pages[page], entry{id, value})
}

// room returns where to append a value, which kept then sets aside.
func (c *collection) room() []byte {
	if cap(c.values) < 256 {
		c.values = make([]byte, 0, 16<<10)
	}
	return c.values
}

func (c *collection) kept(value []byte) []byte {
	c.values = value[len(value):]
	return slices.Clip(value)
}

func (c *collection) addCaller(id caller.ID, t *tally) {
	page, lastRow := shardNames[shardOf(id)], c.now
	for i := range t.limits {
		c.addLimit(id, page, &t.limits[i])
		lastRow = max(lastRow, t.limits[i].window.End/meter.Second)
	}
	for i := range t.refusals {
		if r := &t.refusals[i]; id != Others {
			c.add(table{refusals, t.class, r.last / day}, page, id, c.kept(appendRun(c.room(), r)))
		}
	}
	if t.given.Stated && id != Others && id != caller.Everyone {
		c.add(givenTable, page, id, c.kept(appendGiven(c.room(), c.now+min(c.keep, givenFor), t.given)))
	}
	if t.account.ID != "" {
		c.add(accountsTable, page, id, c.kept(appendAccount(c.room(), (lastRow/day+2)*day+c.keep, t.account)))
	}
}

func (c *collection) addLimit(id caller.ID, page string, l *limitTally) {
	name := c.names[l.limit]
	if name == nil {
		name = []byte(l.limit)
		c.names[l.limit] = name
	}
	c.minutes[l.minute] = addCell(c.minutes[l.minute], &cell{limit: name, used: l.passed, refused: l.refused})
	if l.latest.count > c.floors[l.limit] && id != Others {
		c.addLeader(id, l)
	}
	if l.used == 0 && l.estimated == 0 && l.refused == 0 {
		return
	}
	figures := cell{limit: name, used: l.used, estimated: l.estimated, refused: l.refused}
	t := table{hours, l.class, l.minute * minute / hour}
	value := c.kept(t.appendCell(c.room(), &figures))
	c.add(t, page, id, value)
	c.add(table{days, l.class, l.minute * minute / day}, page, id, value)
	if l.window.End == 0 {
		return
	}
	start, known := c.starts[l.window]
	if !known {
		start = l.window.start()
		c.starts[l.window] = start
	}
	if figures.start, figures.end = start/meter.Second, l.window.End/meter.Second; id == Others {
		figures.widened()
	}
	t = table{windows, l.class, (figures.end - 1) / day}
	c.add(t, page, id, c.kept(t.appendCell(c.room(), &figures)))
}

// addLeader raises the limit's floor as its page fills, so that most callers never get here.
func (c *collection) addLeader(id caller.ID, l *limitTally) {
	c.add(leadersTable, l.limit, id, c.kept(appendStanding(c.room(), l.latest)))
	pages := c.pages[leadersTable]
	if len(pages[l.limit]) < 2*mostLeaders {
		return
	}
	if pages[l.limit] = leadersTable.trim(pages[l.limit], c.now); len(pages[l.limit]) == mostLeaders {
		floor := int64(math.MaxInt64)
		for _, e := range pages[l.limit] {
			floor = min(floor, standingOf(e.value).count)
		}
		c.floors[l.limit] = floor
	}
}
