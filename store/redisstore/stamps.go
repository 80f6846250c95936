package redisstore

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/store"
)

// A stamp tells whether this node may have changed a counter since it was read.
// Its low half counts the writes on their way, and its high half those that are done.
type stamp = uint64

const (
	writeDone stamp = 1 << 32
	stampBits       = 15
)

// stamps are shared by counters with the same hash, which only costs a call now and then.
type stamps [1 << stampBits]atomic.Uint64

func (s *stamps) of(id counterID) *atomic.Uint64 {
	hash := (id.caller.Hi ^ id.caller.Lo ^ binary.LittleEndian.Uint64(id.limit[:])) * 0x9e3779b97f4a7c15
	return &s[hash>>(64-stampBits)]
}

// current reports whether a state that was read under a stamp still stands.
func (s *stamps) current(id counterID, read stamp) bool {
	return read%writeDone == 0 && read == s.of(id).Load()
}

// tracked leaves out plain charges to a global limit. Every request makes one,
// so no refusal that shows such a limit could ever be repeated from memory.
func tracked(c *store.Charge) bool {
	return c.Caller != caller.Everyone || c.Mode == store.Clear || isRefund(c)
}

// beginWrite announces a request that may change its counters. It appends the
// stamps that they will have afterwards, if nothing else writes.
func (c *counters) beginWrite(after []stamp, charges []store.Charge) []stamp {
	for i := range charges {
		if at := c.store.stamps.of(c.id(&charges[i])); tracked(&charges[i]) {
			after = append(after, at.Add(1)-1+writeDone)
		} else {
			after = append(after, at.Load())
		}
	}
	return after
}

func (c *counters) endWrite(charges []store.Charge) {
	for i := range charges {
		if tracked(&charges[i]) {
			c.store.stamps.of(c.id(&charges[i])).Add(writeDone - 1)
		}
	}
}

// beginRead appends the stamps of a request that is expected to be refused.
func (c *counters) beginRead(now []stamp, charges []store.Charge) []stamp {
	for i := range charges {
		now = append(now, c.store.stamps.of(c.id(&charges[i])).Load())
	}
	return now
}
