package metering

import (
	"runtime"
	"runtime/debug"
	"testing"
)

// unwritten is an endless body that costs no time to read.
type unwritten struct{}

func (unwritten) Read(p []byte) (int, error) { return len(p), nil }

func TestBodiesAndTheirGarbageStayNearTheRoomsSize(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	room, held := new(Room), make([]Request, 7)
	for i := range held {
		_ = held[i].Hold(room, unwritten{}, -1, 30<<20) // too large, and held all the same
	}
	runtime.ReadMemStats(&after)
	if took := after.HeapAlloc - before.HeapAlloc; room.used.Load() < 200<<20 || took > MaxTogether+2*minGarbage {
		t.Errorf("%d MiB of bodies take %d MiB", room.used.Load()>>20, took>>20)
	}
	runtime.KeepAlive(held)
}
