package redisstore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/testkit/redistest"
	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/storetest"
)

func TestAPrimarysCallersShareACallWhileItsSlotsStay(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(redistest.T, ...string) *redistest.Cluster{
		"Redis": redistest.StartCluster, "Valkey": redistest.StartValkeyCluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testJoinedCalls(t, start(t))
		})
	}
}

func testJoinedCalls(t *testing.T, cluster *redistest.Cluster) {
	var clock storetest.Clock
	s := openOn(t, cluster.URL, clock.Now)
	c := s.Bind([]store.Limit{{Key: "hourly", Rule: store.Rule{Algorithm: meter.Anchored, Window: time.Hour.Microseconds()}}}).(*counters)
	const callers = 30
	var used int64
	// chargeAll charges every caller in one batch, and returns how many calls that took.
	chargeAll := func(withMarks bool) int64 {
		t.Helper()
		var batch []*request
		for i := range callers {
			r := c.newRequest([]store.Charge{{Caller: caller.Hash(fmt.Sprint(i)), Quota: 1 << 40, Cost: 1}})
			r.audit, batch = withMarks, append(batch, r)
		}
		before := s.Stats().Calls
		s.send(batch)
		used++
		for i, r := range batch {
			if r.err != nil || r.charges[0].Used != used {
				t.Fatalf("caller %d has used %d, want %d: %v", i, r.charges[0].Used, used, r.err)
			}
		}
		return s.Stats().Calls - before
	}
	chargeAll(false) // and sends the script
	if plain, marked := chargeAll(false), chargeAll(true); plain != 3 || marked != 3 {
		t.Errorf("three primaries took %d calls, and %d with marks", plain, marked)
	}

	from, to := cluster.Nodes[0], cluster.Nodes[1]
	key := strings.Fields(from.Do("KEYS", "*"))[0]
	moving, heir := fmt.Sprint(slot(key)), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", moving, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", moving, "MIGRATING", heir)
	chargeAll(false) // the counter has yet to leave
	host, port, _ := strings.Cut(to.Addr, ":")
	from.Do("MIGRATE", host, port, key, "0", "5000")
	chargeAll(false)
	for _, node := range slices.Concat([]*redistest.Server{to}, cluster.Nodes) {
		node.Do("CLUSTER", "SETSLOT", moving, "NODE", heir)
	}
	redistest.Await(t, "calls to be shared again", func() bool { return chargeAll(false) == 3 })
	if stats := s.Stats(); stats.Errors > 0 || s.restored.Load() > 0 {
		t.Errorf("%d calls failed, and %d counters were taken for lost", stats.Errors, s.restored.Load())
	}
}
