package history

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/store"
)

// TestEveryStore holds each store to the same scenarios. Each call of another gives one more node.
func TestEveryStore(t *testing.T) {
	scenarios := map[string]func(t *testing.T, another func() store.Archive){
		"rows": testRows, "refusals": testRefusals, "forget": testForget, "the whole API": testWholeAPI,
		"three nodes and faults": testFaults, "crashes": testCrashes, "flood": testFlood,
	}
	for name, start := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := start(t)
			for name, scenario := range scenarios {
				t.Run(name, func(t *testing.T) { scenario(t, func() store.Archive { return nodes().Archive(name) }) })
			}
		})
	}
}

func testRows(t *testing.T, another func() store.Archive) {
	b, acme := open(another()), account("acme")
	thisMonth := time.Date(yesterday.Year(), yesterday.Month(), 1, 0, 0, 0, 0, time.UTC)
	lastMonth, nextMonth := thisMonth.AddDate(0, -1, 0), thisMonth.AddDate(0, 1, 0)
	b.Add(spend(acme, lastMonth, 7).as("acme", "Old name"))
	b.Add(spend(key("k"), yesterday, 1))
	check(t, b.Flush(t.Context()))
	estimate := spend(acme, yesterday.Add(90*time.Minute), 3).as("acme", "Acme Ltd")
	estimate.Uses[0].Estimated = 2
	b.Add(estimate)
	b.Add(refuse(acme, yesterday.Add(3*time.Hour)).as("acme", "Acme Ltd"))

	row := func(start, end time.Time, used, estimated, refused int64) Row {
		return Row{"account:acme", "Acme Ltd", "month", start, end, used, estimated, refused}
	}
	at := func(hours int) time.Time { return yesterday.Add(time.Duration(hours) * time.Hour) }
	same(t, "hours", rows(t, b, Query{Caller: acme.ID, By: ByHour}), []Row{row(at(1), at(2), 3, 2, 0), row(at(3), at(4), 0, 0, 1)})
	same(t, "an hour's part", rows(t, b, Query{By: ByHour, From: at(1).Add(time.Minute), To: at(3)}), []Row{row(at(1), at(2), 3, 2, 0)})
	same(t, "days", rows(t, b, Query{Caller: acme.ID}), []Row{row(lastMonth, lastMonth.AddDate(0, 0, 1), 7, 0, 0), row(at(0), at(24), 3, 2, 1)})
	same(t, "windows", rows(t, b, Query{Caller: acme.ID, By: ByWindow}), []Row{row(lastMonth, thisMonth, 7, 0, 0), row(thisMonth, nextMonth, 3, 2, 1)})
	same(t, "last month's bill", rows(t, b, Query{By: ByWindow, From: lastMonth, To: thisMonth}), []Row{row(lastMonth, thisMonth, 7, 0, 0)})
	same(t, "this month's", len(rows(t, b, Query{By: ByWindow, From: thisMonth, To: nextMonth})), 2)
	same(t, "a stranger", rows(t, b, Query{Caller: key("stranger").ID}), nil)
}

func testRefusals(t *testing.T, another func() store.Archive) {
	a, b, acme := open(another()), open(another()), account("acme")
	for i := range 6 { // across midnight and two nodes
		[]*Book{a, b}[i%2].Add(refuse(acme, yesterday.Add(time.Duration(i-3)*time.Minute)).as("acme", ""))
	}
	address := Who{new(caller.Network).ID(netip.MustParseAddr("192.0.2.7")), Brief}
	byAddress := refuse(address, yesterday.Add(time.Hour)).as("acme", "")
	byAddress.Sender = acme
	a.Add(byAddress)
	check(t, a.Flush(t.Context()))

	ofAddress := Refusal{yesterday.Add(time.Hour), yesterday.Add(time.Hour), 1, "month", "GET /a", "192.0.2.7", 5, 5, "plan", "free", false}
	same(t, "the account's", must(b.Refusals(t.Context(), acme.ID)), []Refusal{
		ofAddress, {yesterday.Add(-3 * time.Minute), yesterday.Add(2 * time.Minute), 6, "month", "GET /a", "account:acme", 5, 5, "plan", "free", false},
	})
	same(t, "the address's", must(b.Refusals(t.Context(), address.ID)), []Refusal{ofAddress})
	same(t, "totals", totals(t, b), map[string]string{"account:acme": "0 used, 6 refused", "192.0.2.7": "0 used, 1 refused"})

	for i := range 24 {
		b.Add(refuse(key("k"), yesterday.Add(time.Duration(i)*time.Hour)))
		check(t, b.Flush(t.Context()))
	}
	latest := must(b.Refusals(t.Context(), key("k").ID))
	same(t, "a day's runs", []any{len(latest), latest[0].Last}, []any{runsADay, yesterday.Add(23 * time.Hour)})
}

func testForget(t *testing.T, another func() store.Archive) {
	b, now := open(another()), time.Now()
	for _, id := range []string{"acme", "other"} {
		b.Add(spend(account(id), now, 2).as(id, "Ltd"))
		b.Add(refuse(account(id), now))
	}
	check(t, b.Flush(t.Context()))
	b.Add(spend(account("acme"), now, 2).as("acme", "Ltd"))
	check(t, b.Forget(t.Context(), []caller.ID{account("acme").ID}, []string{"month"}))
	same(t, "totals", totals(t, b), map[string]string{"account:other": "2 used, 1 refused"})
	same(t, "refusals", must(b.Refusals(t.Context(), account("acme").ID)), []Refusal{})
	same(t, "accounts", must(b.Search(t.Context(), "ltd", 9)), []Account{{ID: "other", Name: "Ltd"}})
	same(t, "leaders", must(b.Leaders(t.Context(), "month")), []Leader{{account("other").ID, 5, 5}})
}

func testWholeAPI(t *testing.T, another func() store.Archive) {
	a, b, idle, now := open(another()), open(another()), open(another()), time.Now()
	a.Add(spend(account("acme"), now, 2).as("acme", "Acme Ltd"))
	a.Add(spend(account("7"), now, 1).as("7", "A Acme Holding"))
	a.Add(refuse(key("k"), now))
	b.Add(refuse(key("k"), now))
	b.Add(refuse(key("l"), now))
	b.Add(spend(key("heavy"), now, 9))
	for _, outcome := range []Outcome{ShadowRefused, WasBlocked, WasBlocked, Unavailable} {
		b.Add(&Request{At: now.UnixMicro(), Outcome: outcome})
	}
	b.Add(&Request{At: yesterday.Add(-time.Second).UnixMicro()})
	check(t, a.Flush(t.Context()))
	check(t, b.Flush(t.Context()))

	same(t, "the heaviest", must(idle.Leaders(t.Context(), "month"))[0], Leader{key("heavy").ID, 9, 5})
	same(t, "the most refused", must(idle.MostRefused(t.Context(), now, 1)), []Total{{key("k").ID, "month", 2}})
	same(t, "a search", must(idle.Search(t.Context(), "ACME", 9)), []Account{{ID: "acme", Name: "Acme Ltd"}, {ID: "7", Name: "A Acme Holding"}})
	total := func(steps []int64) (n int64) {
		for _, step := range steps {
			n += step
		}
		return n
	}
	for step, admitted := range map[time.Duration]int64{time.Minute: 3, 24 * time.Hour: 4} {
		traffic := must(idle.Traffic(t.Context(), step, 30))
		got := []int64{total(traffic.Limits["month"].Passed), total(traffic.Limits["month"].Refused)}
		for _, steps := range traffic.Outcomes {
			got = append(got, total(steps))
		}
		same(t, fmt.Sprint("traffic by ", step), got, []int64{3, 3, admitted, 3, 1, 2, 1})
	}
}

// Three nodes write the same callers at once, while calls fail before and after they take effect.
func testFaults(t *testing.T, another func() store.Archive) {
	const nodes, rounds, callers = 3, 10, 200
	var all sync.WaitGroup
	for seed := range uint64(nodes) {
		dice := rand.New(rand.NewPCG(seed, 0))
		b := open(&faulty{Archive: another(), fails: func(int64) (bool, bool) { return dice.IntN(8) == 0, dice.IntN(4) == 0 }})
		all.Go(func() {
			for range rounds {
				for i := range callers {
					b.Add(spend(key(fmt.Sprint(i)), yesterday, 2))
					b.Add(refuse(key(fmt.Sprint(i)), yesterday))
				}
				_ = b.Flush(t.Context()) // most fail
			}
			for try := 0; b.Flush(t.Context()) != nil; try++ {
				if try == 500 {
					t.Error(b.Problem())
					return
				}
			}
		})
	}
	all.Wait()
	reader, want := open(another()), map[string]string{}
	for i := range callers {
		want[key(fmt.Sprint(i)).ID.String()] = "60 used, 30 refused"
	}
	same(t, "totals", totals(t, reader), want)
	same(t, "a run", must(reader.Refusals(t.Context(), key("7").ID))[0].Count, nodes*rounds)
}

// A node dies at each step of a write in turn. It loses at most that write, and leaves every row named.
func testCrashes(t *testing.T, another func() store.Archive) {
	archive := another()
	for steps, done := int64(0), false; !done; steps++ {
		id := fmt.Sprint("a", steps)
		b := open(&faulty{Archive: archive, fails: func(call int64) (bool, bool) { return call > steps, false }})
		b.Add(spend(account(id), yesterday, 5).as(id, ""))
		done = b.Flush(t.Context()) == nil
		heir := open(archive)
		heir.Add(spend(account(id), yesterday, 100))
		got := rows(t, heir, Query{Caller: account(id).ID})[0]
		if lost := got.Used == 100 && !done; !lost && (got.Used != 105 || got.Caller != "account:"+id) {
			t.Errorf("after %d steps: %+v", steps, got)
		}
	}
}

// The flood is aimed at one page, which is what a million callers do to each.
func testFlood(t *testing.T, another func() store.Archive) {
	archive := &faulty{Archive: another()}
	down := true
	archive.fails = func(int64) (bool, bool) { return down, false }
	b, next := open(archive), uint64(0)
	inOnePage := func(class Class) Who {
		for {
			next++
			if id := (caller.ID{Hi: 1 << 63, Lo: next}); shardOf(id) == 0 {
				return Who{id, class}
			}
		}
	}
	heavy := inOnePage(Keys)
	b.Add(spend(heavy, yesterday, 1000))
	for round := range 4 {
		for range 300 {
			b.Add(spend(inOnePage(Keys), yesterday, 1))
			b.Add(refuse(inOnePage(Brief), yesterday))
			b.Add(spend(inOnePage(Lasting), yesterday, 1))
		}
		if down = round < 2; (b.Flush(t.Context()) != nil) != down {
			t.Fatal(b.Problem())
		}
		for table, waiting := range b.backlog {
			if n := len(waiting.pages["0"]); table.class != Lasting && n > manyCallers+1 {
				t.Errorf("%d callers wait for %s", n, table.name())
			}
		}
	}
	for by, most := range map[Period]int{ByHour: fewCallers, ByDay: manyCallers, ByWindow: manyCallers} {
		all := rows(t, b, Query{By: by})
		var used, refused int64
		for _, r := range all {
			used, refused = used+r.Used, refused+r.Refused
		}
		same(t, "rows, used, refused and the last caller", []any{len(all), used, refused, all[len(all)-1].Caller}, []any{1200 + 2*most + 1, int64(3400), int64(1200), "others"})
		same(t, "the heavy key", rows(t, b, Query{By: by, Caller: heavy.ID})[0].Used, 1000)
	}
}
