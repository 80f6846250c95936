package history

import (
	"sync"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
)

// An Outcome is what became of a request.
type Outcome uint8

// The outcomes.
const (
	Admitted Outcome = iota
	Refused
	ShadowRefused // it passed, but a shadow limit would have refused it
	WasBlocked
	Unavailable // it got a 503, since the store failed
	outcomes
)

func (o Outcome) String() string {
	return [...]string{"admitted", "refused", "shadow_refused", "blocked", "unavailable"}[o]
}

// A Class is how a caller's history is kept.
type Class uint8

// The classes. Their numbers are stored.
const (
	// Lasting callers, which are accounts and "global", are never summed as others.
	Lasting Class = iota
	// Keys are kept as long, unless there are too many.
	Keys
	// Brief callers, such as addresses, are kept for a week.
	Brief
)

// A Who is a caller and its class.
type Who struct {
	ID    caller.ID
	Class Class
}

// An Account is what history knows of one.
type Account struct{ ID, Name, Plan string }

// A Request is one that has ended.
type Request struct {
	At      int64
	Outcome Outcome
	// Sender is the account, or else the key, or else the address. It is shown
	// the refusals of all its counters, such as its address's.
	Sender  Who
	Account Account // zero unless Sender is one
	Given   Given
	Route   string
	Uses    []Use
	// Amends says that the request was added before, and that Uses has only what has changed since.
	Amends bool
}

// A Use is what a request did under one limit.
type Use struct {
	Who
	Limit string
	// Window is zero unless it is a day or longer.
	Window          Window
	Used, Estimated int64
	// Passed says that the limit counted the request and let it through.
	Passed, Refused, Shadow bool
	// Count is that of the counter, which lasts at least until Until.
	Count, Until int64
	Quota        int64
	// Origin and Plan say where the quota of a refusal came from.
	Origin, Plan string
}

// A Window is one of a limit's.
type Window struct {
	End int64
	// Rule gives the start, which takes too long to work out for each request.
	// Offset is how far into a calendar month the caller's own begins.
	Rule   *meter.Rule
	Offset int64
}

func (w *Window) start() int64 {
	if w.Rule.Algorithm == meter.Anchored {
		return w.End - w.Rule.Window
	}
	start, _ := w.Rule.SpanFrom(w.Offset, w.End-1)
	return start
}

// stripeCallers bounds the memory that a flood takes between two writes.
const stripeCallers = 4096

// A stripe tallies the requests of some senders, so that cores seldom meet at a lock.
type stripe struct {
	sync.Mutex
	tallies
	_ [64]byte
}

type tallies struct {
	callers map[caller.ID]*tally
	minutes []minuteTally
}

type minuteTally struct {
	minute   int64
	outcomes [outcomes]int64
}

type tally struct {
	limits   []limitTally
	first    [1]limitTally // room for limits, which spares each request a cache miss
	account  Account
	given    Given
	class    Class // of refusals
	refusals []run
}

// A limitTally sums a caller's uses of one limit, in one minute and window.
type limitTally struct {
	limit                            string
	class                            Class
	minute                           int64
	window                           Window
	passed, used, estimated, refused int64
	latest                           standing
}

// Add records a request, and keeps nothing of r but its strings. It never waits for the store.
func (b *Book) Add(r *Request) {
	second := r.At / meter.Second
	s := &b.stripes[shardOf(r.Sender.ID)%len(b.stripes)]
	s.Lock()
	defer s.Unlock()
	if n := len(s.minutes); n == 0 || s.minutes[n-1].minute != second/minute {
		s.minutes = append(s.minutes, minuteTally{minute: second / minute})
	}
	if !r.Amends {
		s.minutes[len(s.minutes)-1].outcomes[r.Outcome]++
	}

	var t *tally
	for i := range r.Uses {
		u := &r.Uses[i]
		if i == 0 || u.Who != r.Uses[i-1].Who {
			t = s.tallyOf(u.Who)
		}
		t.add(u, second/minute)
		if r.Given.Stated && u.Class != Brief {
			t.given = r.Given
		}
		if u.Refused {
			refusal := runOf(r, u)
			t.refuse(u.Class, refusal)
			if r.Sender.ID != u.ID {
				s.tallyOf(r.Sender).refuse(r.Sender.Class, refusal)
			}
		}
	}
	if r.Account.ID != "" {
		if t == nil || r.Uses[len(r.Uses)-1].Who != r.Sender { // mostly it is the tally at hand
			t = s.tallyOf(r.Sender)
		}
		t.account = r.Account
	}
}

func (s *stripe) tallyOf(who Who) *tally {
	if t := s.callers[who.ID]; t != nil {
		return t
	}
	if len(s.callers) >= stripeCallers && who.Class != Lasting && who.ID != Others {
		return s.tallyOf(Who{Others, who.Class})
	}
	if s.callers == nil {
		s.callers = map[caller.ID]*tally{}
	}
	t := new(tally)
	t.limits = t.first[:0]
	s.callers[who.ID] = t
	return t
}

func (t *tally) add(u *Use, minute int64) {
	l := t.limitTally(u, minute)
	l.used, l.estimated = sum(l.used, u.Used), sum(l.estimated, u.Estimated)
	l.latest = standing{u.Count, u.Quota, u.Until/meter.Second + 1}
	if u.Passed {
		l.passed++
	}
	if u.Refused {
		l.refused++
	}
}

// recentTallies bounds the search for a use's tally. Others can have many, and a second one does no harm.
const recentTallies = 32

func (t *tally) limitTally(u *Use, minute int64) *limitTally {
	for i := len(t.limits) - 1; i >= max(len(t.limits)-recentTallies, 0); i-- {
		if l := &t.limits[i]; l.limit == u.Limit && l.minute == minute && l.window.End == u.Window.End && l.class == u.Class {
			return l
		}
	}
	t.limits = append(t.limits, limitTally{limit: u.Limit, class: u.Class, minute: minute, window: u.Window})
	return &t.limits[len(t.limits)-1]
}

func (t *tally) refuse(class Class, r run) {
	t.class, t.refusals = class, latestRuns(addRun(t.refusals, r), runsADay)
}

// take returns the stripe's tallies, and starts new ones.
func (s *stripe) take() tallies {
	s.Lock()
	defer s.Unlock()
	taken := s.tallies
	s.tallies = tallies{}
	if n := len(taken.callers); n > 0 { // about as many will come again
		s.callers = make(map[caller.ID]*tally, n)
	}
	return taken
}

// sum adds two counts, and stops short of overflow.
func sum(a, b int64) int64 { return min(a+b, 1<<62-1) }
