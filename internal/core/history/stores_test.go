package history

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/filestore"
)

func used(t *testing.T, archive store.Archive) string {
	t.Helper()
	return totals(t, open(archive))[key("k").ID.String()]
}

func TestACrashOfTheFileLosesAFewSecondsAndAStopNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "api.db")
		file := must(filestore.Open(path))
		b := Open(file.Archive("api"), false, DefaultKeep, quiet)
		b.Add(spend(key("k"), time.Now(), 1))
		synctest.Sleep(writeEvery + time.Second)
		b.Add(spend(key("k"), time.Now(), 10))
		check(t, os.WriteFile(path+".crashed", must(os.ReadFile(path)), 0o600))
		b.Close()
		check(t, file.Close())
		same(t, "after a crash", used(t, openFile(t, path+".crashed").Archive("api")), "1 used, 0 refused")
		same(t, "after a stop", used(t, openFile(t, path).Archive("api")), "11 used, 0 refused")
	})
}

func TestADeletedFileIsWrittenAgainWithItsHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "api.db")
	file := openFile(t, path)
	b := open(file.Archive("api"))
	b.Add(spend(key("k"), yesterday, 3))
	check(t, b.Flush(t.Context()))
	check(t, file.Sync())
	check(t, os.Remove(path))
	check(t, file.Close())
	same(t, "the key", used(t, openFile(t, path).Archive("api")), "3 used, 0 refused")
}

func TestEachRecordExpiresInItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := memoryNodes(t)()
		b, began := open(st.Archive("api")), time.Now()
		b.keep = 10 * day
		b.Add(refuse(account("acme"), began).as("acme", ""))
		b.Add(spend(Who{key("a login").ID, Brief}, began, 1))
		check(t, b.Flush(t.Context()))
		left := func(days int) string {
			time.Sleep(time.Until(began.Add(time.Duration(days) * 24 * time.Hour)))
			return fmt.Sprint(len(rows(t, b, Query{By: ByHour})), len(must(b.Refusals(t.Context(), account("acme").ID))), len(rows(t, b, Query{})))
		}
		same(t, "hours, refusals and days", []string{left(7), left(8)}, []string{"2 1 2", "0 0 1"})
	})
}

func TestAnExpiredTableLeavesWhenANewOneComes(t *testing.T) {
	for name, start := range map[string]func(testing.TB) node{"memory": memoryNodes, "file": fileNodes} {
		synctest.Test(t, func(t *testing.T) {
			st := start(t)()
			archive := st.Archive("api")
			write := func(table string, keep time.Duration) {
				check(t, archive.Update(t.Context(), table, []string{"page"}, keep, func(pages [][]byte) error {
					pages[0] = fmt.Append(nil, table, keep)
					return nil
				}))
				check(t, st.(store.Store).Sync())
			}
			write("brief", time.Second)
			write("lasting", time.Hour)
			write("lasting", time.Second)
			time.Sleep(time.Minute)
			write("new", time.Hour)
			left := must(archive.Read(t.Context(), []string{"brief", "lasting"}, []string{"page"}))
			same(t, name, fmt.Sprintf("%s", left), "[[] [lasting1s]]")
		})
	}
}

func TestRedisKeysExpire(t *testing.T) {
	server := redistest.Start(t)
	b := open(redisNodes(t, server.URL)().Archive("api"))
	b.Add(spend(key("k"), yesterday, 1))
	b.Add(&Request{At: yesterday.UnixMicro(), Sender: account("acme"), Account: Account{ID: "acme"}})
	check(t, b.Flush(t.Context()))
	check(t, b.Forget(t.Context(), []caller.ID{key("stranger").ID}, []string{"month"}))
	for table, days := range map[table]int{{hours, Keys, yesterday.Unix() / hour}: 7, {days, Keys, yesterday.Unix() / day}: 400, accountsTable: 402} {
		if left := must(strconv.Atoi(server.Do("TTL", "cupo:1:history:api:"+table.name()))); left > days*day || left < (days-2)*day {
			t.Errorf("%s expires in %d s, want about %d days", table.name(), left, days)
		}
	}
}

// A paused Redis takes the calls that timed out once it goes on.
func TestAnOutageOfRedisLosesNothingAndDoublesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := redisNodes(t, server.URL)
	archive := &faulty{Archive: nodes().Archive("api"), fails: func(call int64) (bool, bool) {
		if call == 3 {
			server.Pause()
		}
		return false, false
	}}
	b := open(archive)
	b.Add(spend(key("k"), yesterday, 1))
	if b.Flush(t.Context()) == nil || b.Problem() == nil {
		t.Error("no problem is reported")
	}
	b.Add(spend(key("k"), yesterday, 10))
	server.Resume()
	redistest.Await(t, "history to resume", func() bool { return b.Flush(t.Context()) == nil })
	same(t, "the problem", b.Problem(), nil)
	same(t, "the key", used(t, nodes().Archive("api")), "11 used, 0 refused")
}

func TestHistoryFollowsASentinelsFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	nodes := redisNodes(t, sentinel.URL)
	b := open(nodes().Archive("api"))
	b.Add(spend(key("k"), yesterday, 1))
	check(t, b.Flush(t.Context()))
	redistest.Await(t, "the replica", func() bool { return sentinel.Replica.Do("DBSIZE") == sentinel.Primary.Do("DBSIZE") })
	sentinel.Primary.Kill()
	b.Add(spend(key("k"), yesterday, 10))
	redistest.Await(t, "history to resume", func() bool { return b.Flush(t.Context()) == nil })
	same(t, "the key", used(t, nodes().Archive("api")), "11 used, 0 refused")
}

// pausesUntil checks that history waits, saying why, while decisions go on, and is whole after the cure.
func pausesUntil(t *testing.T, url, why string, cure func()) {
	st := redisNodes(t, url)()
	b := open(st.Archive("api"))
	b.Add(spend(key("k"), yesterday, 3))
	if err := b.Flush(t.Context()); err == nil || !strings.Contains(b.Problem().Error(), why) {
		t.Errorf("the problem is %v, want %q", err, why)
	}
	check(t, st.(store.Store).Sync()) // it fails in an outage
	cure()
	redistest.Await(t, "history to resume", func() bool { return b.Flush(t.Context()) == nil })
	same(t, "the key", used(t, st.Archive("api")), "3 used, 0 refused")
}

func TestHistoryPausesBeforeRedisIsFull(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("SETRANGE", "ballast", "20000000", "x")
	server.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(must(strconv.Atoi(server.Info("used_memory")))*10/8))
	pausesUntil(t, server.URL, "% of its memory", func() { server.Do("DEL", "ballast") })
}

func TestTheDocumentedACLIsEnoughAndAnOlderOneOnlyPausesHistory(t *testing.T) {
	line := regexp.MustCompile(`(?m)^ACL SETUSER cupo .*`).Find(must(os.ReadFile("../../../docs/stores.md")))
	for _, command := range []string{"hmget", "info"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			server.Do(append(strings.Fields(string(line)), "-"+command)...)
			pausesUntil(t, "redis://cupo:PASSWORD@"+server.Addr, "+"+command, func() { server.Do(strings.Fields(string(line))...) })
		})
	}
}

func TestTheLeadersOfACrowdAreItsHighestCounts(t *testing.T) {
	b := open(memoryNodes(t)().Archive("api"))
	for count := range int64(3000) {
		b.Add(spend(key(fmt.Sprint(count)), time.Now(), count))
	}
	check(t, b.Flush(t.Context()))
	all := must(b.Leaders(t.Context(), "month"))
	same(t, "how many, the first and the last", []int64{int64(len(all)), all[0].Count, all[len(all)-1].Count}, []int64{mostLeaders, 2999, 3000 - mostLeaders})
}
