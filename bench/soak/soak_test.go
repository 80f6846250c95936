//go:build linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/testkit/redistest"
)

var duration = flag.Duration("for", 5*time.Second, "how long to soak")

const (
	longestCycle = 30 * time.Second
	window       = time.Second
	quota        = 20
	slots        = 50
)

// The day's count is what makes a steady caller outweigh a flood's keys.
const policy = `name: soak
key: {header: Authorization}
limits:
  second: {quota: %d, window: 1s}
  day: {quota: %d, window: 1d, algorithm: anchored}
  slots: {quota: %d, algorithm: concurrent, per: global}
routes:
  - {paths: ["/odd/{rest...}"], limits: [slots]}
  - {paths: ["/{rest...}"], limits: [second, day]}
`

// A site is an API behind three gateways, and a pacing proxy before the first.
// Its shops look their accounts up in that API.
type site struct {
	t            *testing.T
	dir, program string
	api          *api
	redis        *redistest.Server
	gateways     []*process // on a file, and two on Redis
	pace         *process
	reloads      int
	outages      outages

	// steady stalls and evicts, where redis restarts empty.
	steady                        *redistest.Server
	onFile, onSteady, onForgetful *shop
}

func TestSoak(t *testing.T) {
	s := newSite(t)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	l := startLoad(ctx, &running, s)
	every(ctx, &running, window, s.noteOutages)
	for _, sh := range s.shops() {
		sh.trade(ctx, &running)
	}

	cycle := min(*duration, longestCycle)
	taken := footprints{}
	for range *duration / cycle {
		s.trouble(l, cycle)
		taken.take(s)
	}
	stop()
	running.Wait()
	s.noteOutages()

	t.Logf("%d requests, %d reloads, %d restarts each of the API and Redis", l.requests.Load(), s.reloads, *duration/cycle)
	l.file.judge(t, "file", nil)
	l.redis.judge(t, "Redis", &s.outages)
	s.judgePace(l)
	s.judgeSlots(l)
	for _, sh := range s.shops() {
		sh.judgeBills()
	}
	s.onForgetful.judgeCounters(int64(*duration / cycle))
	taken.take(s)
	taken.judge(t)
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), redis: redistest.Start(t), steady: redistest.Start(t), api: startAPI(t)}
	s.program = build(t, s.dir)
	s.writePolicy(s.goodPolicy())
	for i, store := range []string{filepath.Join(s.dir, "soak.db"), s.redis.URL, s.redis.URL} {
		s.gateways = append(s.gateways, start(t, []string{"file", "redis-1", "redis-2"}[i], s.program,
			"serve", "policy.yaml", "--upstream", "http://"+s.api.addr, "--store", store, "--max-callers", "1000", "--admin", "127.0.0.1:0"))
	}
	s.pace = start(t, "pace", s.program, "pace", "http://"+s.gateways[0].Listen, "--attempts", "10")
	s.onFile = s.openShop("shop-file", filepath.Join(s.dir, "shop.db"), 1)
	s.onSteady = s.openShop("shop-steady", s.steady.URL, 2)
	s.onForgetful = s.openShop("shop-forgetful", s.redis.URL, 1)
	return s
}

func (s *site) shops() []*shop { return []*shop{s.onFile, s.onSteady, s.onForgetful} }

// trouble takes the site through every kind of it once, and leaves time to recover.
func (s *site) trouble(l *load, cycle time.Duration) {
	steps := []func(){
		func() { s.reload("limits: [", 1); s.evict() },
		func() { l.flooding.Store(true); s.stallRedis(max(cycle/20, 700*time.Millisecond)) },
		func() { s.reload(s.goodPolicy(), 0) },
		func() { s.reloadShops(); s.api.restart(cycle / 20) },
		func() { s.restartRedis(cycle / 20) },
		func() { l.flooding.Store(false) },
		func() {},
	}
	tick := time.NewTicker(cycle / time.Duration(len(steps)))
	defer tick.Stop()
	for _, step := range steps {
		<-tick.C
		step()
	}
}

func (s *site) goodPolicy() string {
	return fmt.Sprintf(policy, quota, 10_000_000+s.reloads, slots)
}

func (s *site) writePolicy(text string) {
	draft := filepath.Join(s.dir, "draft")
	check(s.t, os.WriteFile(draft, []byte(text), 0o600))
	check(s.t, os.Rename(draft, filepath.Join(s.dir, "policy.yaml")))
}

// reload signals one gateway, and leaves the others to notice.
func (s *site) reload(text string, failed float64) {
	s.reloads++
	s.writePolicy(text)
	check(s.t, s.gateways[s.reloads%len(s.gateways)].cmd.Process.Signal(syscall.SIGHUP))
	for _, g := range s.gateways {
		redistest.Await(s.t, g.name+" to reload", func() bool { return g.metrics()["cupo_last_reload_failed"] == failed })
	}
}

func (s *site) restartRedis(downtime time.Duration) {
	from := time.Now()
	s.redis.Kill()
	time.Sleep(downtime)
	s.redis.Restart()
	s.outages.add(span{from, time.Now()})
}

// stallRedis outlasts the gateways' patience, so that Redis runs commands whose
// replies nobody reads any more. Then it cuts every connection.
func (s *site) stallRedis(pause time.Duration) {
	s.steady.Pause()
	time.Sleep(pause)
	s.steady.Resume()
	s.steady.Do("CLIENT", "KILL", "TYPE", "normal")
}

// evict makes Redis forget counters and history, without any outage to warn the gateways.
func (s *site) evict() {
	for _, keys := range []string{"cupo:1:{*", "cupo:1:history:*:[dw]*"} {
		s.steady.Do("EVAL", `for _, key in ipairs(redis.call("KEYS", ARGV[1])) do redis.call("DEL", key) end`, "0", keys)
	}
}

func (s *site) reloadShops() {
	for _, sh := range s.shops() {
		for _, node := range sh.nodes {
			check(s.t, node.cmd.Process.Signal(syscall.SIGHUP))
		}
	}
}

// noteOutages asks the gateways, since a busy machine can cause an outage too.
func (s *site) noteOutages() {
	asked := time.Now()
	var failures float64
	for _, g := range s.gateways[1:] {
		m := g.metrics()
		failures += m["cupo_store_errors_total"] + m["cupo_store_fallbacks_total"]
	}
	s.outages.observe(asked, failures)
}

func (s *site) judgePace(l *load) {
	refusals := strings.Count(s.pace.log(), "refused by the API")
	s.t.Logf("pace: %d requests answered, %d lost, %d refusals", l.paced.Load(), l.lost.Load(), refusals)
	if l.paced.Load() == 0 || l.lost.Load() > 0 || refusals > 0 {
		s.t.Errorf("pace must answer every request, and never be refused:\n%s", s.pace.log())
	}
}

// judgeSlots finds any slot that a client took with it when it vanished.
func (s *site) judgeSlots(l *load) {
	for _, g := range s.gateways {
		redistest.Await(s.t, g.name+" to have every slot free", func() bool {
			_, header := l.get(g, "/odd/slots", "slots")
			return header.Get("X-RateLimit-Remaining") == strconv.Itoa(slots-1)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
