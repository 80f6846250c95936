package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"math"

	"github.com/cupo/cupo/store"
)

// Released data must keep opening: a change to this layout needs a new version
// in keyPrefix.
//
// A counter's key is cupo:1:{CALLER}LIMIT, where CALLER is the caller's ID and
// LIMIT the first 8 bytes of the SHA-256 of the limit's Key, both in base64url.
// The braces keep one caller's counters in one slot of a cluster.
//
// Its value is its State: End, Count and Aux as little-endian doubles, which
// hold them exactly. A concurrent limit's is instead a sorted set of tickets,
// scored by the millisecond at which their leases end.
//
// Fixed and anchored windows need no Aux. Theirs is when the value began from
// nothing, negated once a memory has been added to it, or zero if unknown.
//
// A counter that has been lowered, restored or paid a debt has a mark, under its
// key and a "+", which tells a lowered count from a lost one. It lasts ten minutes
// after a refund or a debt, and otherwise as long as a memory of the counter can.
// lua/restore.lua describes it.
//
// Records are in the hash cupo:1:shelf:NAME, the only kind of key that has no
// expiry. records.go describes it.
const (
	keyPrefix  = "cupo:1:"
	numberSize = 8
	stateSize  = 3 * numberSize
)

// A limitID stands for a limit's Key.
type limitID [8]byte

func newLimitID(key string) limitID {
	digest := sha256.Sum256([]byte(key))
	return limitID(digest[:])
}

// A counterID names one caller's counter of one limit.
type counterID struct {
	limit  limitID
	caller store.Caller
}

func (id counterID) appendKey(b []byte) []byte {
	caller := id.caller.Bytes()
	b = base64.RawURLEncoding.AppendEncode(append(b, keyPrefix+"{"...), caller[:])
	return base64.RawURLEncoding.AppendEncode(append(b, '}'), id.limit[:])
}

// stateOf returns the state in a stored value.
func stateOf(value store.State, rule *store.Rule) store.State {
	if !rule.Algorithm.UsesAux() {
		value.Aux = 0
	}
	return value
}

func appendState(b []byte, s store.State) []byte { return appendNumbers(b, s.End, s.Count, s.Aux) }

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// number returns the ith number in b.
func number(b []byte, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64(b[i*numberSize:])))
}

func readState(b []byte) store.State {
	return store.State{End: number(b, 0), Count: number(b, 1), Aux: number(b, 2)}
}
