package redisstore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
)

const probeEvery = 200 * time.Millisecond

// An outage lasts from a failed call until a probe succeeds. No request waits
// for Redis during one.
type outage struct {
	cause error
	began time.Time
	// caller is whose call failed. On a cluster, it is that slot that must come back.
	caller  store.Caller
	arrears arrears
}

// trip starts an outage, and returns the error for those who met it.
func (s *Store) trip(failed *rueidis.Client, err error, who store.Caller) error {
	down := &outage{cause: s.target.explain(err), began: time.Now(), caller: who}
	// A straggler on connections that were replaced belongs to the last outage.
	if !s.isClosed() && failed == s.client.Load() && s.outage.CompareAndSwap(nil, down) {
		s.logger.Error("Redis is down", "on_store_error", s.mode.String(), "error", down.cause)
		s.spawn(func() { s.awaitRecovery(down) })
	}
	return down.cause
}

func (s *Store) awaitRecovery(down *outage) {
	option := s.target.option
	if s.cluster { // the nodes in the URL may be the ones that are gone
		option.InitAddress = slices.AppendSeq(slices.Clone(option.InitAddress), maps.Keys((*s.client.Load()).Nodes()))
	}
	// The first wait keeps a Redis that fails only real calls from flooding the log.
	for s.pause(probeEvery) {
		// New connections find the new primary, and leave a demoted one behind.
		client, err := rueidis.NewClient(option)
		if err != nil {
			continue
		}
		if s.probe(client, down.caller) != nil {
			client.Close()
			continue
		}
		old := s.client.Swap(&client)
		s.logger.Info("Redis is back", "after", time.Since(down.began).Round(time.Millisecond))
		debts := down.arrears.collect()
		s.outage.Store(nil)
		s.sendChores(debts)
		(*old).Close()
		return
	}
}

// probeScript writes, since a full or read-only Redis still answers PING.
var probeScript = rueidis.NewLuaScriptNoSha(`
local time = redis.call('TIME')
redis.call('SET', KEYS[1], '', 'PX', 1000)
redis.call('DEL', KEYS[1])
return time[1] * 1e6 + time[2]`)

// probe checks that Redis can keep a caller's counters, and sets the clock by it.
func (s *Store) probe(client rueidis.Client, who store.Caller) error {
	key, sent := counterID{caller: who}.appendKey(nil), s.clock.elapsed()
	now, err := probeScript.Exec(context.Background(), client, []string{string(key)}, nil).AsInt64()
	if err == nil && s.clock.injected == nil {
		s.clock.observe(now, sent)
	}
	return err
}

// passes reports whether an error is a state of Redis that will end, rather
// than a mistake in the configuration. Redis 6 buries a script's error in text.
func passes(err error) bool {
	states := []string{"OOM ", "READONLY ", "LOADING ", "BUSY ", "MISCONF ", "NOREPLICAS ", "MASTERDOWN ", "CLUSTERDOWN "}
	return slices.ContainsFunc(states, func(state string) bool { return strings.Contains(err.Error(), state) })
}
