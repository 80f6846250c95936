package redisstore

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/cupo/cupo/store"
)

const probeEvery = 200 * time.Millisecond

// An outage lasts from a failed call until a probe succeeds. No request that it
// covers waits for Redis meanwhile.
type outage struct {
	cause error
	// primary is the one that failed, by link's map of a cluster. If it is empty, all of Redis did.
	primary string
	link    *link
	// slotOf, unless it is empty, narrows the outage to the slot of that key. Its
	// primary is well, but is handing the slot to one that failed.
	slotOf string
}

func (o *outage) covers(key string) bool {
	if o.slotOf != "" {
		return slot(key) == slot(o.slotOf)
	}
	return o.primary == "" || o.primary == o.link.primaryOf(key)
}

// newOutage works out how much of Redis an error on a caller's key speaks for.
func (s *Store) newOutage(failed *link, err error, key string) *outage {
	o := &outage{cause: s.target.explain(err), primary: failed.primaryOf(key), link: failed}
	if op, ofNetwork := errors.AsType[*net.OpError](err); ofNetwork && op.Addr != nil {
		if at := op.Addr.String(); o.primary != "" && at != o.primary && slices.Contains(failed.primaries, at) {
			o.primary, o.slotOf = at, key
		}
	}
	return o
}

// totalOutage returns why all of Redis is down, if it is.
func (s *Store) totalOutage() error {
	if all := s.outages.Load(); all != nil {
		for _, o := range *all {
			if o.primary == "" {
				return o.cause
			}
		}
	}
	return nil
}

// outageOf returns why a caller's part of Redis is down, if it is.
func (s *Store) outageOf(who store.Caller) error {
	if all := s.outages.Load(); all != nil {
		key := scratchKey(who)
		for _, o := range *all {
			if o.covers(key) {
				return o.cause
			}
		}
	}
	return nil
}

// trip starts an outage of a caller's primary, and returns the error for those who met it.
func (s *Store) trip(failed *link, err error, who store.Caller) error {
	o := s.newOutage(failed, err, scratchKey(who))
	s.mu.Lock()
	defer s.mu.Unlock()
	// A straggler on connections that were replaced belongs to the last outage.
	if s.isClosed() || failed != s.link.Load() || s.outageOf(who) != nil {
		return o.cause
	}
	all := []*outage{o}
	if others := s.outages.Load(); others != nil {
		all = append(all, *others...)
	}
	s.outages.Store(&all)
	logger := s.logger
	if o.primary != "" {
		logger = logger.With("only_the_callers_of", o.primary)
	}
	logger.Error("Redis is down", "on_store_error", s.mode.String(), "error", o.cause)
	s.workers.Go(func() {
		began := time.Now()
		// The first wait keeps a Redis that fails only real calls from flooding the log.
		for s.pause(probeEvery, nil) {
			if s.connect(who) == nil {
				logger.Info("Redis is back", "after", time.Since(began).Round(time.Millisecond))
				s.end(o)
				return
			}
		}
	})
	return o.cause
}

func (s *Store) end(o *outage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarms.Add(1) // before any call, which must read marks
	if rest := slices.DeleteFunc(slices.Clone(*s.outages.Load()), func(other *outage) bool { return other == o }); len(rest) > 0 {
		s.outages.Store(&rest)
	} else {
		s.outages.Store(nil)
	}
	s.alarm() // and again, in case a round has just passed over the callers that were down
}
