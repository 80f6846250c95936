package redisstore

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
)

// A cluster refuses a call whose declared keys are in several slots, and a call
// costs Redis as much as several decisions. But a script may use any key of the
// primary that runs it. So the callers of one primary share a "joined" call, which
// declares no keys. It reads each before it writes any, and does nothing if Redis
// says that one is not there to be read.

// rejoinAfter is how long callers keep to calls of their own after that.
const rejoinAfter = 2 * time.Second

// canJoinSlots reports whether a caller's primary runs a script that declares no keys, and
// refuses it another primary's. Behind a proxy that did not, counts would go to the wrong shard.
//
// No command of a script may span slots, even as a test: Valkey 9.1.0 then fails every later script.
func (l *link) canJoinSlots(who store.Caller) bool {
	if l.primaries == nil || !l.hasTime { // the key that tells the time may be in a slot that is leaving
		return false
	}
	const script, tries = `return redis.pcall('MGET', ARGV[1]).err or ''`, 64
	for i := range uint64(tries) {
		if other := (store.Caller{Lo: i}); l.primaries[slotOf(other)] != l.primaries[slotOf(who)] {
			command := l.B().Eval().Script(script).Numkeys(0).Arg(scratchKey(other)).Build().SetSlot(scratchKey(who))
			refusal, _ := l.Do(context.Background(), command).ToString() // a failure is a no
			return refusal != ""
		}
	}
	return false
}

// separate stops joining calls until it has read again where the slots are.
func (s *Store) separate(l *link) {
	if l.homes.Swap(nil) == nil {
		return
	}
	s.spawn(func() {
		for s.pause(rejoinAfter, nil) && l == s.link.Load() {
			if homes, err := l.readSlots(); err == nil {
				l.homes.Store(&homes)
				return
			}
		}
	})
}

func slot(key string) uint16 {
	command := rueidis.Completed{}.SetSlot(key)
	return command.Slot()
}

func slotOf(who store.Caller) uint16 {
	return slot(rueidis.BinaryString(counterID{caller: who}.appendKey(make([]byte, 0, 64))))
}

// readSlots returns the address of each slot's primary.
func (l *link) readSlots() (primaries []string, err error) {
	for _, node := range l.Nodes() {
		var ranges []rueidis.RedisMessage
		if ranges, err = node.Do(context.Background(), node.B().ClusterSlots().Build()).ToArray(); err != nil {
			continue
		}
		primaries = make([]string, 1<<14)
		for _, r := range ranges {
			fields, _ := r.ToArray() // the first and last slots, the primary, and its replicas
			if len(fields) < 3 {
				continue
			}
			first, _ := fields[0].AsInt64()
			last, _ := fields[1].AsInt64()
			address, _ := fields[2].ToArray()
			if len(address) < 2 {
				continue
			}
			host, _ := address[0].ToString()
			port, _ := address[1].AsInt64()
			primary := net.JoinHostPort(host, strconv.FormatInt(port, 10))
			for slot := max(first, 0); slot <= min(last, 1<<14-1); slot++ {
				primaries[slot] = primary
			}
		}
		break
	}
	return primaries, err
}
