package pacer

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// usualWindow is assumed of a quota that has not told its own.
	usualWindow = time.Minute
	// blindPause comes before asking a spent quota that has not said when it reopens.
	blindPause = time.Second
)

// A quota is the pacer's picture of one allowance, in requests or in any other
// unit. It errs low.
//
// So much remains, and more comes in one of two ways: all at once when a window
// ends, or at a steady rate, as in a bucket. Replies that show a count set the
// picture right (reading.go). Where they show none, or a refusal comes while they
// show room, there is a limit that they do not describe, and a guess at it also
// holds calls back (guess.go).
type quota struct {
	name string
	size int64 // zero if unknown
	// tokens says that the unit is not requests, so that costs are estimates.
	tokens bool
	state  state
	limit  *limit // with a policy

	// remaining is as of readAt. A window's does not include the calls in flight. A
	// bucket's does, since it refills while they are away.
	remaining float64
	readAt    time.Time
	// rate is what a bucket gains in a second. It is zero for a window.
	rate   float64
	window time.Duration // zero if unknown
	// openedBy is when this window is known to have been open, and resetsBy
	// when it is sure to be over; zero if that is not known.
	openedBy, resetsBy time.Time

	// Sums of estimates: of all the calls sent, of those in flight, of those that were counted, and of those refused.
	sent, inFlight, counted, refused int64
	departedAt                       time.Time
	volley                           *volley // the latest
	volleyBegan                      time.Time
	probe                            probe

	readings
	costs
	pause
	guess guess
	early earlyEnd
	sharing

	// watchers are the calls that this quota holds, in order.
	watchers []*Call
}

// A state says how far a quota's remaining can be believed.
type state uint8

const (
	unknown state = iota // at first, and after a reset or a refusal, until a probe is answered
	shown                // replies give its count
	hidden               // they do not
)

func (q *quota) busy() bool { return q.inFlight > 0 || len(q.watchers) > 0 }

// level returns what remains now.
func (q *quota) level(now time.Time) float64 {
	if q.rate == 0 {
		return q.remaining
	}
	return min(q.remaining+q.rate*now.Sub(q.readAt).Seconds(), float64(q.size))
}

// adjust adds to a bucket. A window waits for the reply instead.
func (q *quota) adjust(amount float64, now time.Time) {
	if q.rate > 0 {
		q.remaining, q.readAt = q.level(now)+amount, now
	}
}

// hold says what keeps c from spending this quota now.
func (q *quota) hold(c *Call, now time.Time) hold {
	if now.Before(q.pausedUntil) {
		return hold{until: q.pausedUntil, since: q.probingSince}
	}
	if h := q.countHold(c, now); h.holds() {
		return h
	}
	if h := q.guess.hold(q.departedAt, q.inFlight == 0, now); h.holds() {
		return h
	}
	return hold{forReply: len(q.watchers) > 0 && q.watchers[0].number < c.number}
}

func (q *quota) countHold(c *Call, now time.Time) hold {
	switch q.state {
	case unknown:
		return q.probe.hold(c, now)
	case hidden:
		return hold{}
	case shown:
	}
	need := q.need(c)
	switch {
	case need == 0:
		return hold{}
	case q.rate > 0:
		h := holdUntil(now.Add(timeFor(need-q.level(now)-1e-6, q.rate)), now)
		h.forReply = h.holds() && q.tokens && q.inFlight > 0 // which may show that they cost far less
		return h
	case q.remaining-q.cost(q.inFlight) >= need: // a reset can only have added to that
		return q.shareHold(need, now)
	}
	spent, reopens := q.remaining < need, q.reopens(c)
	if !spent && q.resetsBy.IsZero() {
		return hold{forReply: true}
	}
	if now.Before(reopens) {
		return hold{until: reopens, forReply: !spent}
	}
	if now.Before(q.resetsBy) { // c is going early
		q.resetsBy = now
	}
	q.forget(c.pacer.tick())
	return hold{}
}

// reopens returns when to try a spent window again.
func (q *quota) reopens(c *Call) time.Time {
	switch {
	case !q.resetsBy.IsZero():
		return q.endFor(c)
	case q.refill == steadily || c.survivesRefusal():
		return q.readAt.Add(blindPause)
	default:
		return q.readAt.Add(usualWindow)
	}
}

// forget has the next call probe.
func (q *quota) forget(tick uint64) {
	q.state, q.probe, q.opened = unknown, probe{ranOut: true}, tick
}

// A debit is what one call in flight has taken from one quota.
type debit struct {
	*quota
	estimate int64
	// The quota's sums when the call left. sentThrough includes the call itself.
	sentThrough, countedBefore int64
	volley                     *volley
}

func (q *quota) debit(c *Call, now time.Time) debit {
	estimate := q.estimate(c)
	volley := q.joinVolley(estimate, now)
	q.sent, q.inFlight, q.departedAt = q.sent+estimate, q.inFlight+estimate, now
	if q.need(c) > 0 {
		q.adjust(-q.cost(estimate), now)
	}
	if q.state == unknown {
		q.probe.add(c, now)
	}
	q.guess.sent++
	return debit{q, estimate, q.sent, q.counted, volley}
}

// runsLow reports, once a window, that less than a tenth remains.
func (q *quota) runsLow() bool {
	low := q.state == shown && !q.warnedLow && q.remaining*10 < float64(q.size)
	q.warnedLow = q.warnedLow || low
	return low
}

func (q *quota) reading() Reading {
	return Reading{Quota: q.name, Limit: q.size, Remaining: int64(math.Max(q.remaining, 0))}
}

func (q *quota) wake() {
	if len(q.watchers) > 0 {
		q.watchers[0].wake()
	}
}

// watch has c woken when it is the first call that q holds and q changes. q may be nil.
func (c *Call) watch(q *quota) {
	place := func(q *quota) int {
		i, _ := slices.BinarySearchFunc(q.watchers, c.number, func(w *Call, number uint64) int { return cmp.Compare(w.number, number) })
		return i
	}
	old := c.watching
	if old == q {
		return
	}
	if old != nil {
		i := place(old)
		old.watchers = slices.Delete(old.watchers, i, i+1)
		old.wake()
	}
	if c.watching = q; q != nil {
		q.watchers = slices.Insert(q.watchers, place(q), c)
	}
}
