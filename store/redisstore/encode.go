package redisstore

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/store"
)

// The script has one mode and two algorithms of its own.
const (
	// renew extends the lease of the slot that Ticket holds.
	renew = store.Clear + 1

	calendar = meter.Concurrent + 1
	ownMonth = meter.Concurrent + 2
)

const (
	// linger keeps a key past its state's End, which another node's clock may not have reached.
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

// A key is one counter of a call, and what the node remembered of it then.
type key struct {
	id   counterID
	rule *store.Rule
	next uint16 // the place of the next key with the same hash
	// kind and window are as in terms.
	kind   meter.Algorithm
	window int64
	entry
	debts []debt

	after store.State // the value that the call left
	// wanted says, after the reply, that the counter is worth remembering even if
	// it is empty: a refusal may be repeated. slots is a concurrent limit's state.
	wanted bool
	slots  store.State
}

// An encoder turns a call into the script's arguments. It is kept until the reply.
type encoder struct {
	keys []key
	// places finds a key by its hash. They count from 1, as in Lua.
	places    [256]uint16
	terms     []terms
	charges   []byte // the places of each one's counter and terms
	valid     span   // while Redis's time is in it, the calendar windows are right
	withMarks bool
	bare      bool
	words     []string
	text      []byte // of the words
}

// key returns the counter of a call's nth charge.
func (e *encoder) key(n int) *key { return &e.keys[binary.LittleEndian.Uint16(e.charges[4*n:])-1] }

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode returns the script's keys and arguments, which last as long as e.
func (e *encoder) encode(s *Store, c *call, hasTime bool) (keys, args []string) {
	clear(e.places[:])
	e.keys, e.terms, e.charges, e.valid = e.keys[:0], e.terms[:0], e.charges[:0], span{0, meter.Forever}
	e.withMarks, e.bare = c.needsMarks || s.alarms.Load() > 0, c.requests[0].bare

	now := s.clock.now()
	at := s.clock.held(now)
	for _, r := range c.requests {
		for i := range r.charges {
			charge := &r.charges[i]
			t := e.termsOf(r, i, at)
			e.charges = binary.LittleEndian.AppendUint16(e.charges, e.placeKey(r.counters.id(charge), r.counters.rule(charge), &t))
			e.charges = binary.LittleEndian.AppendUint16(e.charges, uint16(e.placeTerms(t)))
			e.withMarks = e.withMarks || t.kind != meter.Concurrent && (r.audit || charge.Mode == store.Clear || isRefund(charge))
		}
	}

	s.memory.Lock()
	for i := range e.keys {
		if k := &e.keys[i]; k.kind != meter.Concurrent && !e.bare {
			s.memory.lend(k)
			e.withMarks = e.withMarks || len(k.debts) > 0
		}
	}
	s.memory.Unlock()
	e.withMarks = e.withMarks && !e.bare

	e.words, e.text = e.words[:0], e.text[:0]
	e.writeNames(hasTime)
	n := len(e.words)
	e.endWord(e.appendInput(e.text, &s.clock, now, hasTime))
	if c.joined || e.withMarks || slices.ContainsFunc(e.keys, func(k key) bool { return k.value.End != 0 }) {
		e.writeMemories()
	}
	return e.words[:n], e.words[n:]
}

// endWord takes e.text with more appended, and makes a word of the addition.
func (e *encoder) endWord(text []byte) {
	e.words, e.text = append(e.words, rueidis.BinaryString(text[len(e.text):])), text
}

func (e *encoder) writeNames(hasTime bool) {
	for i := range e.keys {
		e.endWord(e.keys[i].id.appendKey(e.text))
	}
	for i := 0; e.withMarks && i < len(e.keys); i++ {
		e.endWord(append(append(e.text, e.words[i]...), '+'))
	}
	if !hasTime {
		e.words = append(e.words, scratchKey(e.keys[0].id.caller))
	}
}

// writeMemories packs the remembered values, and then what else compare.lua or restore.lua needs of each counter.
func (e *encoder) writeMemories() {
	b := e.text
	for i := range e.keys {
		b = appendState(b, e.keys[i].value)
	}
	e.endWord(b)
	for i := range e.keys {
		k := &e.keys[i]
		if b = append(b, byte(k.kind)); e.withMarks {
			b = append(appendNumbers(b, k.window, k.seen, k.reset, k.date), byte(len(k.debts)))
			for _, d := range k.debts {
				b = appendNumbers(binary.LittleEndian.AppendUint64(b, d.receipt), d.since)
				b = appendState(appendState(b, d.from), d.to)
			}
		}
	}
	e.endWord(b)
}

// termsOf returns the terms of a request's ith charge, and narrows e.valid to suit.
func (e *encoder) termsOf(r *request, i int, at int64) terms {
	charge := &r.charges[i]
	rule := r.counters.rule(charge)
	t := terms{
		window: rule.Window, quota: min(charge.Quota, meter.MaxQuota), size: charge.Quota, amount: charge.Delta, ticket: charge.Ticket,
		kind: rule.Algorithm, mode: charge.Mode, countRefused: charge.CountRefused, last: i == len(r.charges)-1,
	}
	if rule.Calendar != 0 {
		today := r.counters.span(charge.Limit, at)
		if t.kind = calendar; rule.OwnStart {
			t.kind = ownMonth
			today.start, today.end = rule.SpanFrom(charge.Start, at)
		}
		t.window = today.end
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

func (e *encoder) placeKey(id counterID, rule *store.Rule, t *terms) uint16 {
	first := &e.places[uint8(id.hash())]
	for place := *first; place != 0; place = e.keys[place-1].next {
		if e.keys[place-1].id == id {
			return place
		}
	}
	e.keys = append(e.keys, key{id: id, rule: rule, next: *first, kind: t.kind, window: t.window})
	*first = uint16(len(e.keys))
	return *first
}

func (e *encoder) placeTerms(t terms) int {
	skipped := max(len(e.terms)-recentTerms, 0)
	if i := slices.Index(e.terms[skipped:], t); i >= 0 {
		return skipped + i + 1
	}
	e.terms = append(e.terms, t)
	return len(e.terms)
}

// appendInput packs a header, the terms and the charges.
func (e *encoder) appendInput(b []byte, clock *clock, now int64, hasTime bool) []byte {
	source, kept := int64(0), linger // the script's clock: TIME, an expiry if negative, or else this instant
	if clock.injected != nil {
		source, kept = now, time.Hour // keys expire on Redis's own clock even so
	} else if !hasTime {
		source = -1
	}
	b = appendNumbers(b, source, clock.latest.Load(), e.valid.start, e.valid.end)
	b = appendNumbers(b, kept.Milliseconds(), leaseTerm.Milliseconds(), int64(len(e.keys)), int64(len(e.terms)))
	b = append(b, flag(slices.ContainsFunc(e.terms, terms.needFunctions)), flag(e.withMarks))
	b = append(b, flag(!e.withMarks && !slices.ContainsFunc(e.terms, terms.needMoreThanAdding)))
	for _, t := range e.terms {
		b = append(b, byte(t.kind), byte(t.mode), flag(t.countRefused), flag(t.last))
		b = appendNumbers(b, t.window, t.quota, t.size, t.amount, t.ticket)
	}
	return append(b, e.charges...)
}

func (t terms) needFunctions() bool { return t.kind.UsesAux() || t.kind == meter.Concurrent }

func (t terms) needMoreThanAdding() bool { return t.needFunctions() || t.mode > store.Shadow }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
