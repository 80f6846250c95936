package history

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/testkit/redistest"
)

func flushAll(t *testing.T, books ...*Book) {
	t.Helper()
	for _, b := range slices.Concat(books, books) { // a loss that a write finds is followed up by the next
		redistest.Await(t, "history to be written", func() bool { return b.flush(t.Context(), mostTables) == nil })
	}
}

func TestNodesPutBackWhatRedisLoses(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := redisNodes(t, server.URL)
	busy, idle := open(nodes().Archive("api")), open(nodes().Archive("api"))
	busy.Add(spend(account("acme"), yesterday, 1).as("acme", "Acme"))
	idle.Add(spend(account("acme"), yesterday, 10).as("acme", "Acme"))
	idle.Add(refuse(account("bolt"), yesterday).as("bolt", "Bolt"))
	flushAll(t, busy, idle)

	for i, lose := range []func(){
		func() { server.Kill(); server.Restart() },
		func() { server.Do("DEL", "cupo:1:history:api:"+table{days, Lasting, yesterday.Unix() / day}.name()) },
		func() { server.Do("DEL", "cupo:1:history:api:"+contentsTable.name()) },
	} {
		lose()
		busy.Add(spend(account("acme"), yesterday, 100).as("acme", "Acme"))
		flushAll(t, busy, idle)
		reader := open(nodes().Archive("api"))
		same(t, fmt.Sprint("totals after loss ", i), totals(t, reader),
			map[string]string{"account:acme": fmt.Sprint(111+100*i, " used, 0 refused"), "account:bolt": "0 used, 1 refused"})
		same(t, "runs of refusals", len(must(reader.Refusals(t.Context(), account("bolt").ID))), 1)
	}
}

// A forgetful archive is its pages by table and name, so that a test can copy and drop them.
type forgetful map[[2]string][]byte

func (f forgetful) Read(_ context.Context, tables, pages []string) (all [][][]byte, _ error) {
	for _, table := range tables {
		read := make([][]byte, len(pages))
		for i, page := range pages {
			read[i] = f[[2]string{table, page}]
		}
		all = append(all, read)
	}
	return all, nil
}

func (f forgetful) Update(ctx context.Context, table string, pages []string, _ time.Duration, change func([][]byte) error) error {
	read := must(f.Read(ctx, []string{table}, pages))[0]
	if err := change(read); err != nil {
		return err
	}
	for i, page := range pages {
		f[[2]string{table, page}] = read[i]
	}
	return nil
}

func (f forgetful) become(older forgetful) {
	clear(f)
	maps.Copy(f, older)
}

func TestLossesAmongFaultsLeaveTheTotalsExact(t *testing.T) {
	for seed := range uint64(20) {
		dice := rand.New(rand.NewPCG(seed, 0))
		archive, replica, spent := forgetful{}, forgetful{}, map[string]int64{}
		var books []*Book
		for range 3 {
			books = append(books, open(&faulty{Archive: archive, fails: func(int64) (bool, bool) { return dice.IntN(30) == 0, dice.IntN(30) == 0 }}))
		}
		for range 60 {
			b, id, cost := books[dice.IntN(len(books))], fmt.Sprint(dice.IntN(5)), 1+dice.Int64N(9)
			b.Add(spend(account(id), yesterday.Add(time.Duration(dice.IntN(6))*time.Hour), cost).as(id, ""))
			spent["account:"+id] += cost
			_ = b.Flush(t.Context())
			switch dice.IntN(12) {
			case 0: // a restart
				clear(archive)
				clear(replica)
			case 1, 2:
				replica.become(archive)
			case 3: // a failover
				archive.become(replica)
			}
		}
		for _, b := range slices.Concat(books, books) {
			for b.flush(t.Context(), mostTables) != nil {
				continue
			}
		}
		want := map[string]string{}
		for who, used := range spent {
			want[who] = fmt.Sprint(used, " used, 0 refused")
		}
		same(t, fmt.Sprint("totals with seed ", seed), totals(t, open(archive)), want)
	}
}

func TestAnIdleNodeFindsALossInOneAudit(t *testing.T) {
	archive := forgetful{}
	b := open(archive)
	for hours := range 3 * auditSize {
		b.Add(spend(key("k"), yesterday.Add(time.Duration(hours)*time.Hour), 1))
	}
	check(t, b.Flush(t.Context()))
	clear(archive)
	check(t, b.Flush(t.Context()))
	same(t, "the key", used(t, archive), fmt.Sprint(3*auditSize, " used, 0 refused"))
}

func TestJoinedPiecesComeBackWholeOrNotAtAll(t *testing.T) {
	archive, replica := forgetful{}, forgetful{}
	b := open(archive)
	for _, cost := range []int64{1, 10, 100} {
		b.Add(spend(key("k"), yesterday, cost))
		check(t, b.Flush(t.Context()))
		if cost == 1 {
			replica.become(archive)
		}
	}
	for t, s := range b.memory {
		s.join(t, 2, time.Now().Unix())
	}
	archive.become(replica)
	flushAll(t, b)
	same(t, "after a failover to the middle of them", used(t, archive), "101 used, 0 refused")
	clear(archive)
	flushAll(t, b)
	same(t, "after a restart", used(t, archive), "111 used, 0 refused")
}

func TestNoNodePutsBackAnErasedCaller(t *testing.T) {
	archive := forgetful{}
	a, b := open(archive), open(archive)
	for _, node := range []*Book{a, b} {
		node.Add(spend(account("acme"), yesterday, 1).as("acme", "Acme Ltd"))
		node.Add(spend(account("bolt"), yesterday, 1).as("bolt", "Bolt Ltd"))
	}
	flushAll(t, a, b)
	check(t, a.Forget(t.Context(), []caller.ID{account("acme").ID}, nil))
	flushAll(t, a, b)
	b.Add(spend(account("acme"), yesterday, 5).as("acme", "New"))
	flushAll(t, a, b)
	clear(archive)
	flushAll(t, a, b)
	same(t, "totals", totals(t, a), map[string]string{"account:acme": "5 used, 0 refused", "account:bolt": "2 used, 0 refused"})
	same(t, "names", must(a.Search(t.Context(), "ltd", 9)), []Account{{ID: "bolt", Name: "Bolt Ltd"}})
}

// A locked archive lets books that run by themselves share a forgetful one.
type locked struct {
	sync.Mutex
	forgetful
}

func (l *locked) Read(ctx context.Context, tables, pages []string) ([][][]byte, error) {
	l.Lock()
	defer l.Unlock()
	return l.forgetful.Read(ctx, tables, pages)
}

func (l *locked) Update(ctx context.Context, table string, pages []string, keep time.Duration, change func([][]byte) error) error {
	l.Lock()
	defer l.Unlock()
	return l.forgetful.Update(ctx, table, pages, keep, change)
}

func TestAnErasureHoldsWheneverTheStoreRestarts(t *testing.T) {
	for after := 100 * time.Millisecond; after < 3*hearingTime; after += 700 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			archive := &locked{forgetful: forgetful{}}
			a, b := Open(archive, true, DefaultKeep, quiet), Open(archive, true, DefaultKeep, quiet)
			defer a.Close()
			defer b.Close()
			for range 2 { // the second is still in the tally
				time.Sleep(hearingTime)
				b.Add(spend(account("acme"), time.Now(), 1).as("acme", ""))
				b.Add(spend(account("bolt"), time.Now(), 1).as("bolt", ""))
			}
			time.AfterFunc(after, func() {
				archive.Lock()
				defer archive.Unlock()
				clear(archive.forgetful)
			})
			check(t, a.Forget(t.Context(), []caller.ID{account("acme").ID}, nil))
			time.Sleep(time.Minute)
			same(t, fmt.Sprint("totals with a restart after ", after), totals(t, a), map[string]string{"account:bolt": "2 used, 0 refused"})
		})
	}
}

func TestAMemoryKeepsTheLatestTablesWithinItsBounds(t *testing.T) {
	m, large := memory{}, map[string][]entry{"0": {{value: make([]byte, 1<<20)}}}
	for period := range int64(2 * mostTables) {
		m.add(table{hours, Lasting, period}, 1, nil)
	}
	m.shrink(0)
	same(t, "tables, and whether the latest is one", []any{len(m), m[table{hours, Lasting, 2*mostTables - 1}] != nil}, []any{mostTables, true})
	for period := range int64(mostBytes>>20 + 10) {
		m.add(table{days, Lasting, 100 + period}, 1, large)
	}
	m.shrink(0)
	if size, _ := m.size(); size > mostBytes || size < mostBytes-2<<20 {
		t.Errorf("%d tables are kept, of %d bytes in all", len(m), size)
	}
}
