//go:build linux

package soak

import (
	"bytes"
	"encoding/csv"
	"maps"
	"strconv"
	"strings"
	"time"
)

// historyLag is the ten seconds in which a node's history reaches the others,
// with room for a busy machine.
const historyLag = 30 * time.Second

// bill sums `cupo history` as a node gives it.
func (s *shop) bill(node *process, by string) (_ map[string]use, estimated int64) {
	rows, err := csv.NewReader(bytes.NewReader(node.ask("history", "--csv", "--by", by))).ReadAll()
	check(s.t, err)
	var b books
	for _, row := range rows[1:] {
		number := func(column int) int64 {
			n, err := strconv.ParseInt(row[column], 10, 64)
			check(s.t, err)
			return n
		}
		account, used, guessed, refused := strings.TrimPrefix(row[0], "account:"), number(5), number(6), number(7)
		switch limit := row[2]; limit {
		case "second":
			b.add(account, use{refused: refused})
		case "requests":
			b.add(account, use{requests: used})
		case "tokens":
			b.add(account, use{tokens: used - guessed})
			estimated += guessed
		}
	}
	return b.read(), estimated
}

// judgeBills wants each account's history, from every node and by every period,
// to be what the model counted.
func (s *shop) judgeBills() {
	deadline := time.Now().Add(historyLag)
	for _, node := range s.nodes {
		for _, by := range []string{"hour", "day", "window"} {
			want := s.model.read()
			if by == "window" {
				for account, u := range want {
					want[account] = use{requests: u.requests, tokens: u.tokens} // a second is too short a window to be kept
				}
			}
			got, estimated := s.bill(node, by)
			for !maps.Equal(got, want) && time.Now().Before(deadline) {
				time.Sleep(200 * time.Millisecond)
				got, estimated = s.bill(node, by)
			}
			if !maps.Equal(got, want) || estimated < s.abandoned.Load() {
				s.t.Errorf("%s by %s:\nhistory has %+v, and %d estimated\nthe API has %+v, and %d abandoned",
					node.name, by, got, estimated, want, s.abandoned.Load())
			}
		}
	}
	s.report()
}

// judgeCounters is for a Redis that restarts empty, whose counters are put back. A call
// that was waiting at a restart may count twice, and each client has one call at a time.
func (s *shop) judgeCounters(restarts int64) {
	node := s.nodes[0]
	var excess int64
	for account, want := range s.model.read() {
		counted := node.used("account:"+account, "requests")
		if counted < want.requests {
			s.t.Errorf("%s: the counter of %s has %d of %d requests", s.name, account, counted, want.requests)
		}
		excess += counted - want.requests
	}
	if faults := restarts + int64(node.metrics()["cupo_store_errors_total"]); excess > faults*int64(len(s.clients)) {
		s.t.Errorf("%s: %d requests counted twice in %d faults", s.name, excess, faults)
	}
	s.t.Logf("%s: counters are %d requests above the API's", s.name, excess)
}

func (s *shop) report() {
	s.t.Logf("%s: %d calls, %d abandoned; the API counted %+v; history has %+v",
		s.name, s.calls.Load(), s.abandoned.Load(), total(s.model.read()), total(s.daily()))
}

func (s *shop) daily() map[string]use {
	uses, _ := s.bill(s.nodes[0], "day")
	return uses
}

func total(uses map[string]use) use {
	var b books
	for _, u := range uses {
		b.add("", u)
	}
	return b.read()[""]
}
