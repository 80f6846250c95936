package redisstore

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/internal/meter"
	"github.com/cupo/cupo/store"
)

// The script has two modes and one algorithm of its own.
const (
	// owe adds Delta to the window that gave Ticket, if it is still there.
	owe = store.Clear + 1 + iota
	// renew extends the lease of the slot that Ticket holds.
	renew

	calendar = meter.Concurrent + 1
)

const (
	// linger keeps a key past its state's End, for the charges that are owed to it.
	linger = time.Second
	// recentTerms bounds the search for terms that a call has already.
	recentTerms = 16
)

// terms are all that the script knows of a charge but its counter. Most of a
// call's charges share a few, so the script unpacks those once.
type terms struct {
	window, quota, size, amount, ticket int64
	kind                                meter.Algorithm
	mode                                store.Mode
	countRefused, last                  bool
}

// An encoder turns a call into the script's arguments.
type encoder struct {
	counters map[counterID]int // their places in the keys
	terms    []terms
	charges  []byte // the places of each one's counter and terms, from 1 as in Lua
	valid    span   // while Redis's time is in it, the calendar windows are right
}

var encoders = sync.Pool{New: func() any { return &encoder{counters: map[counterID]int{}} }}

func (c call) encode(clock *clock) (keys []string, input string) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	clear(e.counters)
	e.terms, e.charges, e.valid = e.terms[:0], e.charges[:0], span{0, meter.Forever}

	n, now := c.charges(), clock.now()
	at := clock.held(now)
	keys, names := make([]string, 0, n), make([]byte, 0, n*keySize)
	for _, r := range c {
		for i := range r.charges {
			id := r.counters.id(&r.charges[i])
			place := e.counters[id]
			if place == 0 {
				names = id.appendKey(names)
				keys = append(keys, rueidis.BinaryString(names[len(names)-keySize:]))
				place, e.counters[id] = len(keys), len(keys)
			}
			e.charges = binary.LittleEndian.AppendUint16(e.charges, uint16(place))
			e.charges = binary.LittleEndian.AppendUint16(e.charges, uint16(e.place(e.termsOf(r, i, at))))
		}
	}
	return keys, rueidis.BinaryString(e.input(clock, now))
}

// termsOf returns the terms of a request's ith charge, and narrows e.valid to suit.
func (e *encoder) termsOf(r *request, i int, at int64) terms {
	charge := &r.charges[i]
	rule := &r.counters.limits[charge.Limit].Rule
	t := terms{
		window: rule.Window, quota: charge.Quota, size: charge.Quota, amount: charge.Delta, ticket: charge.Ticket,
		kind: rule.Algorithm, mode: charge.Mode, countRefused: charge.CountRefused, last: i == len(r.charges)-1,
	}
	if rule.Calendar != 0 {
		today := r.counters.span(charge.Limit, at)
		t.kind, t.window = calendar, today.end
		e.valid = span{max(e.valid.start, today.start), min(e.valid.end, today.end)}
	} else if charge.Burst > 0 {
		empty := rule.At(store.State{}, at, charge.Quota, charge.Burst)
		t.size = empty.Size()
	}
	if charge.Mode <= store.Shadow {
		t.amount = charge.Cost
		if t.kind != meter.Concurrent {
			t.ticket = 0 // one left from an earlier decision would keep equal terms apart
		}
	}
	return t
}

func (e *encoder) place(t terms) int {
	skipped := max(len(e.terms)-recentTerms, 0)
	if i := slices.Index(e.terms[skipped:], t); i >= 0 {
		return skipped + i + 1
	}
	e.terms = append(e.terms, t)
	return len(e.terms)
}

// input packs a header, the terms and the charges.
func (e *encoder) input(clock *clock, now int64) []byte {
	const headerSize, termsSize = 7*numberSize + 1, 5*numberSize + 4
	injected, kept := int64(0), linger
	if clock.injected != nil {
		injected, kept = now, time.Hour // keys expire on Redis's own clock even so
	}
	b := make([]byte, 0, headerSize+len(e.terms)*termsSize+len(e.charges))
	b = appendNumbers(b, injected, clock.latest.Load(), e.valid.start, e.valid.end)
	b = appendNumbers(b, kept.Milliseconds(), leaseTerm.Milliseconds(), int64(len(e.terms)))
	b = append(b, flag(slices.ContainsFunc(e.terms, terms.needFunctions)))
	for _, t := range e.terms {
		b = append(b, byte(t.kind), byte(t.mode), flag(t.countRefused), flag(t.last))
		b = appendNumbers(b, t.window, t.quota, t.size, t.amount, t.ticket)
	}
	return append(b, e.charges...)
}

func (t terms) needFunctions() bool { return t.kind.UsesAux() || t.kind == meter.Concurrent }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
