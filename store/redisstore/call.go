package redisstore

import (
	"context"
	"crypto/sha1"
	_ "embed"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

var (
	//go:embed lua/begin.lua
	beginLua string
	//go:embed lua/compare.lua
	compareLua string
	//go:embed lua/add.lua
	addLua string
	//go:embed lua/restore.lua
	restoreLua string
	//go:embed lua/decide.lua
	decideLua string

	script    = beginLua + compareLua + addLua + restoreLua + decideLua
	scriptSHA = digest(script)
)

func digest(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }

const (
	timesSize = 2 * numberSize
	newsSize  = 3 * numberSize
	// maxAttempts bounds the sends of a call that surely did not run. Every
	// pooled connection may have to be found closed.
	maxAttempts = 2 * maxSenders
)

var (
	errMalformed  = errors.New("the script's reply is malformed")
	errWrongDay   = errors.New("the clock keeps leaving the calendar window")
	errNeedsMarks = errors.New("the script needs the counters' marks")
	errNotHere    = errors.New("a joined call has a counter that is not its primary's")
	errSharded    = errors.New("the request's counters are on several shards")
	errMigrating  = errors.New("the caller's slot is on its way to another primary")
)

// A call is one run of the script. If Redis is sharded, its requests have one
// caller, unless it is joined: see cluster.go.
type call struct {
	requests []*request
	*encoder
	joined, needsMarks, needsScript bool
}

// send has Redis decide a batch, and leaves the answer in each request.
func (s *Store) send(batch []*request) {
	calls := s.divide(batch)
	for attempt := 1; len(calls) > 0; attempt++ {
		l, sent := s.link.Load(), s.clock.elapsed()
		var again []call
		for i, result := range s.run(l, calls) {
			c := calls[i]
			err := s.receive(c, result, sent)
			encoders.Put(c.encoder)
			// Only what surely did not run is sent again.
			switch retry := attempt < maxAttempts; {
			case err == nil:
			case retry && (errors.Is(err, errNeedsMarks) || errors.Is(err, errWrongDay) || says(err, "NOSCRIPT") || wasNotSent(err)):
				c.needsMarks = c.needsMarks || errors.Is(err, errNeedsMarks)
				c.needsScript = c.needsScript || says(err, "NOSCRIPT")
				again = append(again, c)
			case retry && says(err, "CROSSSLOT"): // shards behind one endpoint do not say so beforehand
				s.sharded.Store(true)
				again = append(again, s.divide(c.requests)...)
			case retry && errors.Is(err, errNotHere):
				s.separate(l)
				again = append(again, s.divide(c.requests)...)
			case says(err, "TRYAGAIN"):
				fail(c.requests, errMigrating)
			default:
				s.errors.Add(1)
				fail(c.requests, s.trip(l, err, c.requests[0].charges[0].Caller))
			}
		}
		calls = again
	}
}

// A group is what the requests of a call have in common, if Redis is sharded.
type group struct {
	caller  store.Caller
	primary string
}

// divide makes a batch into calls, and fails the requests that no call can carry.
func (s *Store) divide(batch []*request) []call {
	if !s.sharded.Load() && len(batch) > 0 {
		if cause := s.totalOutage(); cause != nil {
			fail(batch, cause)
			return nil
		}
		return []call{{requests: batch}}
	}
	var calls []call
	index := map[group]int{}
	for _, r := range batch {
		who := r.charges[0].Caller
		if r.err = s.outageOf(who); spansCallers(r.charges) {
			r.err = errSharded
		}
		if r.err != nil {
			continue
		}
		g := group{caller: who}
		if homes := s.link.Load().homes.Load(); homes != nil {
			g = group{primary: (*homes)[slotOf(who)]}
		}
		i, known := index[g]
		if !known {
			i, calls = len(calls), append(calls, call{})
			index[g] = i
		}
		c := &calls[i]
		c.requests = append(c.requests, r)
		c.joined = c.joined || who != c.requests[0].charges[0].Caller
	}
	return calls
}

// run makes calls in one round trip. The connection has the deadline.
func (s *Store) run(l *link, calls []call) []rueidis.RedisResult {
	s.calls.Add(int64(len(calls)))
	commands := make(rueidis.Commands, len(calls))
	for i := range calls {
		c := &calls[i]
		c.encoder = encoders.Get().(*encoder)
		keys, args := c.encode(s, c, l.hasTime)
		declared, undeclared := keys, keys[:0]
		if c.joined {
			declared, undeclared = undeclared, declared
		}
		command := l.B().Arbitrary("EVALSHA", scriptSHA)
		if c.needsScript {
			command = l.B().Arbitrary("EVAL", script)
		}
		// rueidis would work out the slot of every key, and the first one's is enough.
		commands[i] = command.Args(strconv.Itoa(len(declared))).Args(declared...).Args(args...).Args(undeclared...).Build().SetSlot(keys[0])
	}
	if len(commands) == 1 {
		return []rueidis.RedisResult{l.Do(context.Background(), commands[0])}
	}
	return l.DoMulti(context.Background(), commands...)
}

// receive hands a call's reply to its requests and to the memory. The reply is the
// time and the instant decided at; each charge's value before its request; each
// counter's value after the call; and, with marks, each one's reset and date
// and whether it had been lost. add.lua gives only the times and each counter's
// value before the call. A script that decided nothing gives the times, and perhaps a byte.
func (s *Store) receive(c call, result rueidis.RedisResult, sent int64) error {
	reply, err := result.AsBytes()
	if err != nil {
		return err
	}
	if len(reply) < timesSize {
		return errMalformed
	}
	now, at := number(reply, 0), number(reply, 1)
	if s.clock.latest.Load()-now >= longestHold { // buckets that were used meanwhile lie in the future
		s.alarm()
	}
	s.clock.observe(now, sent)
	reply = reply[timesSize:]
	switch len(reply) {
	case 0:
		return errWrongDay
	case 1:
		if reply[0] == '!' {
			return errNotHere
		}
		return errNeedsMarks
	case len(c.keys) * stateSize:
		c.add(reply, now, at)
		s.remember(c, nil, now)
		return nil
	case (len(c.charges)/4+len(c.keys))*stateSize + len(c.keys)*newsSize*int(flag(c.withMarks)):
	default:
		return errMalformed
	}

	n := 0 // charges so far
	for _, r := range c.requests {
		first := n
		n += len(r.charges)
		states := make([]store.State, 0, 4)
		for i := range r.charges {
			states, reply = append(states, stateOf(readState(reply), r.counters.rule(&r.charges[i]))), reply[stateSize:]
		}
		if r.now = now; r.charges[0].Mode == renew {
			continue
		}
		r.counters.apply(r.charges, states, at)
		admitted := store.Admitted(r.charges)
		for i := range r.charges {
			if charge := &r.charges[i]; !admitted || r.counters.isConcurrent(charge) {
				k := c.key(first + i)
				k.wanted, k.refused, k.slots = true, r.counters.staysRefused(charge, at), states[i]
			} else if charge.Mode == store.Clear { // a bare call leaves the mark to the audit
				c.key(first + i).reset = now
			}
		}
	}
	for i := range c.keys {
		c.keys[i].after, reply = readState(reply), reply[stateSize:]
	}
	s.remember(c, reply, now)
	return nil
}

// add does to the values that add.lua found what it did to them.
func (c call) add(found []byte, now, at int64) {
	for i := range c.keys {
		k := &c.keys[i]
		if k.after = readState(found[i*stateSize:]); at >= k.after.End {
			k.after = store.State{Aux: now}
		}
	}
	n := 0
	for _, r := range c.requests {
		states := make([]store.State, 0, 4)
		for i := range r.charges {
			states = append(states, stateOf(c.key(n+i).after, c.key(n+i).rule))
		}
		store.Apply(r.counters.limits, r.charges, states, at)
		for i, state := range states {
			after := &c.key(n + i).after
			after.End, after.Count = state.End, state.Count
		}
		r.now, n = now, n+len(states)
	}
}

// remember takes in the counters' values after a call, and the news of their marks.
func (s *Store) remember(c call, news []byte, now int64) {
	lost := int64(0)
	s.memory.Lock()
	s.memory.replies++
	for i := range c.keys {
		k := &c.keys[i]
		said := entry{value: k.after, seen: now, reset: k.reset, date: k.date, reply: s.memory.replies, refused: k.wanted && k.refused}
		if k.kind == meter.Concurrent {
			said.value = k.slots
		} else if c.withMarks {
			said.reset, said.date, lost = number(news, 3*i), number(news, 3*i+1), lost+number(news, 3*i+2)
		}
		if said.refused {
			s.memory.refusedAt.Store(now)
		}
		s.memory.learn(k, said)
	}
	s.memory.Unlock()
	if lost > 0 {
		s.restored.Add(lost)
		s.alarm()
	}
}

func fail(requests []*request, err error) {
	for _, r := range requests {
		r.err = err
	}
}
