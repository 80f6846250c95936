package pacer

import (
	"time"

	"github.com/cupo/cupo/internal/core/wire"
)

// Headers give a count, and seldom say how it comes back.
// That is worked out here, from how one reading differs from those before it.

// resetRounding is how far off a reset in whole seconds may be: Date rounds down, and a reset up.
const resetRounding = 2 * time.Second

// readings is what a quota keeps of earlier replies.
type readings struct {
	// read is the tick at which remaining was set. Calls sent before the tick
	// opened may be reporting on an earlier window.
	read, opened uint64
	readBy       *queue

	// last is the reading of the latest call to have been sent.
	last sample

	// The reset that an earlier reading announced lies between these.
	resetFrom, resetTo time.Time
	longestReset       time.Duration
	// base is the reading from which a count that has no reset is watched for gains.
	base sample

	refill refill
	// seenWhole says that a window was seen to begin with its whole quota.
	seenWhole bool
	warnedLow bool
}

// A sample is one reading, and how things stood when its call left.
type sample struct {
	remaining   float64
	reset       time.Duration
	sentAt      time.Time
	sent        uint64 // a tick
	sentThrough int64
}

// A refill is how a quota has been seen to come back.
type refill uint8

const (
	atReset  refill = iota // a window; assumed until readings show otherwise
	steadily               // a bucket
	fading                 // a sliding window, where the last window's count fades during this one
)

// observe takes in the count that a call's reply shows.
func (d debit) observe(r *wire.Quota, c *Call, now time.Time) {
	q, s := d.quota, sample{float64(r.Remaining), r.Reset, c.sentAt, c.sent, d.sentThrough}
	if r.Limit > 0 {
		q.size = r.Limit
	}
	if d.volley.lowest = min(d.volley.lowest, s.remaining); q.tokens {
		d.learnCost(r, s)
	}
	wasBucket := q.rate > 0
	if q.limit == nil && q.size > 0 { // a policy says how its limits refill, and its budget follows that
		d.learnRefill(r, s, now)
	}
	if s.sent > q.last.sent {
		q.last = s
	}
	if q.rate > 0 {
		d.observeBucket(s, wasBucket, now)
	} else if !d.observeWindow(r, s, now) {
		return
	}
	q.readAt, q.readBy, q.read = now, c.queue, c.pacer.tick()
	if end := q.resetTime(r, c, now); !q.keepsEnd(r, end, now) {
		q.resetsBy = end
	}
}

// keepsEnd reports whether the end that r gives is the one already known, and no better.
// A reset in whole seconds is off by up to one, and by another amount in each reply.
func (q *quota) keepsEnd(r *wire.Quota, end, now time.Time) bool {
	sameEnd := q.rate == 0 && r.Reset > 0 && q.openedBy.Before(now) && now.Before(q.resetsBy) && end.Sub(q.resetsBy).Abs() < time.Second
	// The earliest is the nearest, unless they are rounded down, as a sliding window's may be.
	mayBeTooEarly := r.UnixReset && !q.seenWhole && q.limit == nil
	return sameEnd && (mayBeTooEarly || end.After(q.resetsBy))
}

// observeWindow reports whether the reading was believed.
func (d debit) observeWindow(r *wire.Quota, s sample, now time.Time) bool {
	q := d.quota
	switch pastReset := !q.resetsBy.IsZero() && !s.sentAt.Before(q.resetsBy); {
	case s.sent < q.opened:
		d.spendUnseen()
		return false
	case q.state != shown:
	case s.remaining < q.remaining && !pastReset:
		q.remaining = s.remaining
		return true
	case s.sent < q.read:
		return false // a late reply never raises the count
	default: // a new window has begun, and may not have counted the calls that were answered meanwhile
		overlap := q.cost(q.counted - d.estimate - d.countedBefore)
		s.remaining, q.opened = max(s.remaining-overlap, min(s.remaining, q.remaining)), s.sent
	}
	q.state, q.remaining, q.openedBy = shown, s.remaining, now
	q.warnedLow = q.warnedLow && s.remaining*10 < float64(q.size)
	q.watchOthers(q.remaining, q.counted)
	q.noteOpening(r)
	return true
}

// observeBucket keeps the pacer's own account of a bucket, unless the reading rules it out.
func (d debit) observeBucket(s sample, wasBucket bool, now time.Time) {
	q, v := d.quota, d.volley
	own := q.level(now)
	if !wasBucket { // there is no account yet, so suppose that nobody else has spent any
		own = float64(q.size) - q.cost(q.sent)
	}
	// A count may be taken when the request arrives, or only when its answer leaves.
	age := max(now.Sub(s.sentAt)-refusalTime, 0)
	refilled := v.lowest + q.rate*age.Seconds()
	if v.through < q.last.sentThrough { // a later volley has been read
		q.remaining = min(own, refilled)
	} else {
		// The count lacks the later volleys, and perhaps what is still away of this one.
		later, away := q.cost(max(q.sent-q.refused-v.passed(), 0)), v.away
		if age == 0 { // where replies are quick, any call in flight may not have arrived
			away = q.inFlight
		}
		least := min(v.lowest-q.rounding(v.lowest), float64(q.size)) - later - q.cost(away)
		q.remaining = min(max(own, least), refilled-later)
	}
	q.state, q.warnedLow = shown, q.warnedLow && s.remaining*2 < float64(q.size)
}

// rounding returns by how much a count may be off. Some APIs show tokens to the nearest thousand.
func (q *quota) rounding(count float64) float64 {
	if q.tokens && int64(count)%1000 == 0 {
		return 500
	}
	return 0
}

// spendUnseen accounts for a call whose reply did not describe this window.
func (d debit) spendUnseen() {
	if d.rate == 0 {
		d.remaining = max(d.remaining-d.cost(d.estimate), 0)
	}
}

// resetTime returns when the window that r describes is sure to be over, or zero.
func (q *quota) resetTime(r *wire.Quota, c *Call, now time.Time) time.Time {
	if q.limit == nil && r.Window > 0 {
		q.window = r.Window
	}
	switch {
	case r.Reset > 0:
		return now.Add(r.Reset)
	case r.Reset == 0: // rounded down, or past
		return now.Add(blindPause)
	case q.limit != nil:
		return q.limit.resetTime(q, c)
	case q.window > 0 && q.window <= usualWindow: // for a longer one, it is better to ask
		return q.openedBy.Add(q.window)
	default:
		return time.Time{}
	}
}

// learnRefill tells a bucket from a window, and finds its rate.
func (d debit) learnRefill(r *wire.Quota, s sample, now time.Time) {
	q := d.quota
	if r.Refills || r.Reset > 0 && q.resetMoves(s, now) {
		q.refill = steadily
	}
	used := float64(q.size) - s.remaining - 1 // the count may be rounded down
	lacksRate := q.refill == steadily && q.rate == 0 && r.Reset > 0
	switch {
	case s.sent < q.last.sent && !lacksRate: // a later call has told more
	case r.Reset < 0:
		d.watchForGains(s, now)
	case r.Reset == 0:
	case q.refill == steadily: // the reset is when all that is used will be back
		if used > 0 {
			q.rate = used / r.Reset.Seconds()
		}
	case q.early.current && r.Remaining == 0 && r.Reset <= q.last.reset: // a call went early, and this is still the old window
	case q.last.sent > 0 && (r.Reset > q.last.reset+time.Second || q.state == unknown && !s.sentAt.Before(q.resetsBy)):
		// A new window. If half of the last one's count is still there, it slides.
		before, inherited := float64(q.size)-q.last.remaining, used+1-q.cost(q.inFlight+q.counted-d.countedBefore)
		if q.refill, q.rate = atReset, 0; inherited >= max(before/2, float64(q.size)/20, 3) {
			q.refill, q.rate = fading, inherited/(r.Reset+time.Second).Seconds() // the reset may be rounded down
		}
		q.seenWhole = q.seenWhole || q.refill == atReset && before > q.last.remaining
	}
	q.longestReset = max(q.longestReset, r.Reset)
}

// resetMoves reports whether two resets differ, though neither has come. A
// window's stays put, and a bucket's recedes with each request.
func (q *quota) resetMoves(s sample, now time.Time) bool {
	rounding := resetRounding
	if s.reset%time.Second != 0 {
		rounding = min(s.reset/10, time.Second)
	}
	from, to := s.sentAt.Add(s.reset-rounding), now.Add(s.reset)
	if !now.Before(q.resetFrom) {
		q.resetFrom, q.resetTo = from, to
	}
	return from.After(q.resetTo) || now.Before(from) && to.Before(q.resetFrom)
}

// watchForGains finds the rate of a count that has no reset, from how much less it fell than was spent.
func (d debit) watchForGains(s sample, now time.Time) {
	q := d.quota
	// A window's end is a gain too, so a reading near the top, or after a lull, starts afresh.
	nearTop := s.remaining+q.cost(q.inFlight) >= 0.8*float64(q.size)
	lull := q.refill != steadily && s.sentAt.Sub(q.last.sentAt) > 2*blindPause
	if q.base.sent <= q.paused || nearTop || lull {
		q.base = s
		q.base.sentThrough = q.sent // any of those may be in the count
		return
	}
	if s.sentThrough <= q.base.sentThrough {
		return // it may have arrived before the base did
	}
	surelySpent := q.cost(max(d.countedBefore+d.estimate-q.base.sentThrough, 0))
	if gain := s.remaining - q.base.remaining + surelySpent - 1; gain > 0 {
		q.refill, q.rate = steadily, max(q.rate, gain/now.Sub(q.base.sentAt).Seconds())
	}
}

// slidingMargin is added to the first reset that is waited for. Should the window
// be a sliding one, room comes only a moment after a reset that may be rounded down.
func (q *quota) slidingMargin() time.Duration {
	if q.seenWhole || q.longestReset == 0 {
		return 0
	}
	return min(q.longestReset/20, 1400*time.Millisecond)
}

// doubtRefill takes a quota for a window again, after refusals that its rate did not foresee.
func (q *quota) doubtRefill() {
	if q.refill == fading || q.refusals > 1 {
		q.refill, q.rate = atReset, 0
	}
}

// isOutrun reports whether a refusal comes from a bucket of tokens that was spent faster than its counts
// showed: estimates were low, or answers were charged after their headers had left. A window would
// name no wait but its reset. retryAfter is -1 if none is named.
func (q *quota) isOutrun(retryAfter time.Duration) bool {
	return q.tokens && q.refill == steadily && retryAfter+resetRounding < q.last.reset
}
