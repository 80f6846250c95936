package redisstore

import (
	"context"
	"crypto/sha1"
	_ "embed"
	"errors"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
)

//go:embed decide.lua
var script string

var scriptSHA = fmt.Sprintf("%x", sha1.Sum([]byte(script)))

const (
	timesSize = 2 * numberSize
	// maxAttempts bounds the sends of a call that Redis says it did not run.
	maxAttempts = 5
)

var errWrongDay = errors.New("the clock keeps leaving the calendar window")

// A call is one run of the script. On a cluster its requests have one caller.
type call []*request

// send has Redis decide a batch, and leaves the answer in each request.
func (s *Store) send(batch []*request) {
	if down := s.outage.Load(); down != nil {
		call(batch).fail(down.cause)
		return
	}
	client, calls := s.client.Load(), []call{batch}
	if s.cluster && len(batch) > 1 {
		calls = callsByCaller(batch)
	}
	for attempt, loaded := 1, true; len(calls) > 0; attempt++ {
		sent := s.clock.elapsed()
		results := s.run(*client, calls, loaded)
		var again []call
		var migrating bool
		for i, c := range calls {
			err := s.receive(c, results[i], sent)
			if err == nil {
				continue
			}
			// Only what surely did not run is sent again.
			reply, _ := rueidis.IsRedisErr(err)
			unloaded, moving := reply != nil && reply.IsNoScript(), reply != nil && reply.IsTryAgain()
			if attempt < maxAttempts && (unloaded || moving || errors.Is(err, errWrongDay)) {
				again, loaded, migrating = append(again, c), loaded && !unloaded, migrating || moving
				continue
			}
			s.errors.Add(1)
			c.fail(s.trip(client, err, c[0].charges[0].Caller))
		}
		if calls = again; migrating {
			s.pause(s.timeout / 10)
		}
	}
}

func callsByCaller(batch []*request) []call {
	calls, index := make([]call, 0, len(batch)), make(map[store.Caller]int, len(batch))
	for _, r := range batch {
		i, known := index[r.charges[0].Caller]
		if !known {
			i, calls = len(calls), append(calls, nil)
			index[r.charges[0].Caller] = i
		}
		calls[i] = append(calls[i], r)
	}
	return calls
}

// run makes calls in one round trip. The connection has the deadline.
func (s *Store) run(client rueidis.Client, calls []call, loaded bool) []rueidis.RedisResult {
	s.calls.Add(int64(len(calls)))
	commands := make(rueidis.Commands, len(calls))
	for i, c := range calls {
		keys, input := c.encode(&s.clock)
		// rueidis works out the slot of every Key, and the first one's is enough.
		n, first, rest := int64(len(keys)), keys[0], keys[1:]
		if loaded {
			commands[i] = client.B().Evalsha().Sha1(scriptSHA).Numkeys(n).Key(first).Arg(rest...).Arg(input).Build()
		} else {
			commands[i] = client.B().Eval().Script(script).Numkeys(n).Key(first).Arg(rest...).Arg(input).Build()
		}
	}
	if len(commands) == 1 {
		return []rueidis.RedisResult{client.Do(context.Background(), commands[0])}
	}
	return client.DoMulti(context.Background(), commands...)
}

func (c call) charges() (n int) {
	for _, r := range c {
		n += len(r.charges)
	}
	return n
}

// receive hands a call's reply to its requests.
func (s *Store) receive(c call, result rueidis.RedisResult, sent int64) error {
	reply, err := result.AsBytes()
	if err != nil {
		return err
	}
	if len(reply) != timesSize && len(reply) != timesSize+c.charges()*stateSize {
		return errors.New("the script's reply is malformed")
	}
	now, at := number(reply, 0), number(reply, 1)
	s.clock.observe(now, sent)
	if reply = reply[timesSize:]; len(reply) == 0 {
		return errWrongDay
	}
	for _, r := range c {
		for i := range r.states {
			r.states[i], reply = readState(reply), reply[stateSize:]
		}
		if r.now = now; r.charges[0].Mode <= store.Clear {
			r.counters.apply(r.charges, r.states, at)
		}
	}
	return nil
}

func (c call) fail(err error) {
	for _, r := range c {
		r.err = err
	}
}
