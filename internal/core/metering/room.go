package metering

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
)

const (
	// MaxTogether is for all the bodies that one [Room] holds, less the first freeBytes of
	// each. Those are like a connection's buffer, and keep large bodies from locking small ones out.
	MaxTogether = 256 << 20
	freeBytes   = 16 << 10
	// minGarbage is the least that is worth a collection.
	minGarbage = MaxTogether / 16
)

// A Room bounds the memory of the bodies that are held at once. The zero value is empty.
type Room struct {
	used atomic.Int64
	// garbage is the size of the buffers that were outgrown or given back since the last collection.
	garbage atomic.Int64

	// Buffers grow one at a time, since each takes both its sizes meanwhile.
	growing sync.Mutex
	crowded bool // a quarter of the room has been in use since the last collection
}

// roomFor returns what a buffer of some capacity counts for.
func roomFor(capacity int) int64 { return int64(max(capacity-freeBytes, 0)) }

// grow returns a copy of buffer with a larger capacity, or nil if there is no room.
func (r *Room) grow(buffer []byte, capacity int) []byte {
	if more := roomFor(capacity) - roomFor(cap(buffer)); more > 0 {
		if r.used.Add(more) > MaxTogether {
			r.used.Add(-more)
			return nil
		}
		r.growing.Lock()
		defer r.growing.Unlock()
		r.collect()
		r.garbage.Add(roomFor(cap(buffer)))
	}
	return append(make([]byte, 0, capacity), buffer...)
}

// collect frees the garbage once that no longer fits beside the bodies. Go would
// wait until the heap had doubled, which is soon enough only while the room is mostly empty.
func (r *Room) collect() {
	used, garbage := r.used.Load(), r.garbage.Load()
	crowded := used > MaxTogether/4
	r.crowded = r.crowded || crowded
	if r.crowded && garbage >= minGarbage && used+garbage > MaxTogether {
		debug.FreeOSMemory()
		r.garbage.Add(-garbage)
		r.crowded = crowded
	}
}

// giveBack is for buffers that together count for size.
func (r *Room) giveBack(size int64) {
	r.garbage.Add(size)
	r.used.Add(-size)
}
