package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
)

// A link is a set of connections to Redis, and what was learned in making them.
// An outage ends with a new one, which finds a new primary and leaves a demoted one behind.
type link struct {
	rueidis.Client
	hasTime bool // whether scripts may call TIME
	// primaries has the address that serves each slot of a cluster, and is nil for any other Redis.
	primaries []string
	// homes is the same, but kept up to date. It is nil while a call may have only one caller.
	homes atomic.Pointer[[]string]
}

func (l *link) close() {
	if l != nil {
		l.Close()
	}
}

// primaryOf is empty unless Redis is a cluster.
func (l *link) primaryOf(key string) string {
	if l == nil || l.primaries == nil {
		return ""
	}
	return l.primaries[slot(key)]
}

// scratchKey is a key beside a caller's counters that is no counter's.
func scratchKey(who store.Caller) string { return string(counterID{caller: who}.appendKey(nil)) }

// connect makes a new link, and uses it if it can keep a caller's counters or is the first.
func (s *Store) connect(who store.Caller) error {
	option, old := s.target.option, s.link.Load()
	if old != nil && old.primaries != nil { // the nodes in the URL may be the ones that are gone
		option.InitAddress = slices.AppendSeq(slices.Clone(option.InitAddress), maps.Keys(old.Nodes()))
	}
	client, err := rueidis.NewClient(option)
	if err != nil {
		return err
	}
	l := &link{Client: client}
	if client.Mode() == rueidis.ClientModeCluster {
		s.sharded.Store(true)
		l.primaries, err = l.readSlots()
	}
	if err == nil {
		err = s.probe(l, who)
	}
	if err == nil && l.canJoinSlots(who) {
		l.homes.Store(&l.primaries)
	}
	if err == nil || old == nil {
		l = s.link.Swap(l)
	}
	l.close()
	return err
}

//go:embed lua/probe.lua
var probeScript string

// probe checks that Redis can keep a caller's counters, and sets the clock by it.
func (s *Store) probe(l *link, who store.Caller) error {
	key, sent := scratchKey(who), s.clock.elapsed()
	results := l.DoMulti(context.Background(),
		l.B().Eval().Script(probeScript).Numkeys(1).Key(key).Build(),
		l.B().Evalsha().Sha1(digest(probeScript)).Numkeys(1).Key(key).Build())
	if err := results[0].Error(); err != nil {
		return err
	}
	reply, err := results[1].AsIntSlice()
	if err != nil {
		return err
	}
	if len(reply) != 2 {
		return errMalformed
	}
	if l.hasTime = reply[1] == 1; s.clock.injected == nil {
		s.clock.observe(reply[0], sent)
	}
	return nil
}

// says looks for Redis's codes anywhere in an error, since scripts and proxies wrap them in text.
func says(err error, codes ...string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(err.Error(), code) })
}

// passes reports whether an error is a state of Redis that will end, rather
// than a mistake in the configuration.
func passes(err error) bool {
	return says(err, "OOM ", "READONLY ", "LOADING ", "BUSY ", "MISCONF ", "NOREPLICAS ", "MASTERDOWN ", "CLUSTERDOWN ", "max number of clients")
}

func isUnreachable(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofNetwork && !says(err, "tls:") || errors.Is(err, io.EOF)
}

// wasNotSent reports whether a command failed on a connection that had already ended.
func wasNotSent(err error) bool {
	return errors.Is(err, errIdle) || errors.Is(err, rueidis.ErrClosing)
}
