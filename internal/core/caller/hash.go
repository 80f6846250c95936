package caller

import (
	"crypto/sha256"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"
)

// Hash names the caller who has this key, or any other identifying text.
func Hash(key string) ID { return HintOf(key).ID(key) }

// A Hint stands for a key within one process. SHA-256 costs more than all the rest
// of a decision. This hash is far cheaper, and as hard to collide for anyone who
// lacks the process's seeds.
type Hint struct{ A, B uint64 }

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// HintOf returns a key's hint.
func HintOf(key string) Hint {
	return Hint{maphash.String(seeds[0], key), maphash.String(seeds[1], key)}
}

// memos remember the IDs of recent keys by their hints, for the decisions that need
// an ID beforehand. They take 2 MiB, a cache line for each pair, and keep no key.
var memos [1 << 15][2]memo

// A memo needs no lock. Each half of the ID is also stored XORed with a half of
// the hint, so one that is being overwritten matches nothing.
type memo struct{ hi, hiCheck, lo, loCheck atomic.Uint64 }

// ID returns Hash(key), where h is the key's hint.
func (h Hint) ID(key string) ID {
	pair := &memos[h.A%uint64(len(memos))]
	for i := range pair {
		m := &pair[i]
		if hi, lo := m.hi.Load(), m.lo.Load(); m.hiCheck.Load() == hi^h.A && m.loCheck.Load() == lo^h.B {
			return ID{hi, lo}
		}
	}
	digest := sha256.Sum256([]byte(key))
	id := fromDigest(digest[:])
	// Remembering only some misses keeps busy keys in while rare ones stream past.
	if dice := rand.Uint32(); dice%8 == 0 {
		m := &pair[dice/8%2]
		m.hi.Store(id.Hi)
		m.hiCheck.Store(id.Hi ^ h.A)
		m.lo.Store(id.Lo)
		m.loCheck.Store(id.Lo ^ h.B)
	}
	return id
}
