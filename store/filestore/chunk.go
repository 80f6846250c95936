package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/store"
)

// A chunk is a line of JSON that describes a group of limits, and then records.
// A record is a caller's 16 bytes and, for each limit, End, Count and Aux as
// unsigned varints. A later record replaces an earlier one.

// chunkSize is small enough for freed space in the file to be used again.
const chunkSize = 64 << 10

// A savedLimit has enough of a rule to lay out a row, weigh it for eviction and
// carry it back after the clock. Decisions use the rule that the policy binds.
type savedLimit struct {
	Key       string          `json:"key"`
	Algorithm meter.Algorithm `json:"algorithm"`
	Window    int64           `json:"window_us"`
	Calendar  meter.Calendar  `json:"calendar,omitempty"`
	Zone      string          `json:"zone,omitempty"`
	OwnStart  bool            `json:"own_start,omitempty"`
}

func (s savedLimit) rule() store.Rule {
	zone, err := time.LoadLocation(s.Zone)
	if err != nil { // it serves only until the policy is bound
		zone = time.UTC
	}
	return store.Rule{Algorithm: s.Algorithm, Window: s.Window, Calendar: s.Calendar, Zone: zone, OwnStart: s.OwnStart}
}

// A batch turns records into chunks.
type batch struct {
	full    [][]byte
	open    [][]byte // by group
	records int64
}

func (b *batch) add(r inmem.Record) {
	for len(b.open) <= r.Group {
		b.open = append(b.open, nil)
	}
	chunk := b.open[r.Group]
	if len(chunk) >= chunkSize {
		b.full, chunk = append(b.full, chunk), append(make([]byte, 0, cap(chunk)), describe(r.Limits)...)
	} else if chunk == nil {
		chunk = describe(r.Limits)
	}
	id := r.Caller.Bytes()
	chunk = append(chunk, id[:]...)
	for _, s := range r.States {
		for _, n := range [...]int64{s.End, s.Count, s.Aux} {
			chunk = binary.AppendUvarint(chunk, uint64(n))
		}
	}
	b.open[r.Group] = chunk
	b.records++
}

func (b *batch) chunks() [][]byte {
	for _, chunk := range b.open {
		if chunk != nil {
			b.full = append(b.full, chunk)
		}
	}
	return b.full
}

func describe(limits []store.Limit) []byte {
	saved := make([]savedLimit, len(limits))
	for i, l := range limits {
		saved[i] = savedLimit{Key: l.Key, Algorithm: l.Rule.Algorithm, Window: l.Rule.Window, Calendar: l.Rule.Calendar, OwnStart: l.Rule.OwnStart}
		if l.Rule.Calendar != 0 {
			saved[i].Zone = l.Rule.Zone.String()
		}
	}
	line, _ := json.Marshal(saved) // strings and numbers cannot fail
	return append(line, '\n')
}

// A loader puts chunks back into memory.
type loader struct {
	memory  *inmem.Store
	groups  map[string]*group // by description
	records int64
}

type group struct {
	counters *inmem.Counters
	charges  []store.Charge
	states   []store.State
}

var errRecord = errors.New("a record is malformed")

func (l *loader) load(chunk []byte) error {
	description, rest, _ := bytes.Cut(chunk, []byte{'\n'})
	g, err := l.group(description)
	if err != nil {
		return err
	}
	for ; len(rest) > 0; l.records++ {
		if len(rest) < 16 {
			return errRecord
		}
		id := caller.FromBytes([16]byte(rest))
		rest = rest[16:]
		for i := range g.states {
			var words [3]int64
			for w := range words {
				n, size := binary.Uvarint(rest)
				if size <= 0 || n > meter.Forever || id == (caller.ID{}) {
					return errRecord
				}
				words[w], rest = int64(n), rest[size:]
			}
			g.charges[i].Caller, g.states[i] = id, store.State{End: words[0], Count: words[1], Aux: words[2]}
		}
		g.counters.Restore(g.charges, g.states)
	}
	return nil
}

func (l *loader) group(description []byte) (*group, error) {
	if g := l.groups[string(description)]; g != nil {
		return g, nil
	}
	var saved []savedLimit
	if err := json.Unmarshal(description, &saved); err != nil {
		return nil, err
	}
	g := &group{states: make([]store.State, len(saved))}
	var limits []store.Limit
	for i, s := range saved {
		if s.Algorithm > meter.Concurrent || s.Calendar > meter.Month || s.Algorithm.UsesAux() && s.Window <= 0 {
			return nil, errors.New("a limit is malformed")
		}
		limits = append(limits, store.Limit{Key: s.Key, Rule: s.rule()})
		g.charges = append(g.charges, store.Charge{Limit: i})
	}
	g.counters = l.memory.Bind(limits).(*inmem.Counters)
	if l.groups == nil {
		l.groups = map[string]*group{}
	}
	l.groups[string(description)] = g
	return g, nil
}
