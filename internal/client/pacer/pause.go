package pacer

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
)

const (
	firstBackoff = 500 * time.Millisecond
	lastBackoff  = time.Minute
	mostJitter   = 10 * time.Second
	// headStart lets another call probe before the one that was refused.
	headStart = 10 * time.Millisecond
	// brokenAfter is how many 503s in a row, while others pass, show that a request is not being throttled.
	brokenAfter = 4
)

// Backoff returns the least wait after the nth failure in a row.
func Backoff(n int) time.Duration { return min(firstBackoff<<min(n-1, 10), lastBackoff) }

// A pause is a quota's rest after a refusal.
type pause struct {
	pausedUntil time.Time
	paused      uint64 // the tick at which it began
	// refusals counts the pauses in a row, of which the first began at the tick firstPaused.
	refusals    int
	firstPaused uint64
	// probingSince is when they began, if the API has not said how long to wait.
	probingSince time.Time
	lastRefused  uint64 // a call's number
	// reopenings counts the pauses that ended in a success.
	reopenings int
}

// A refusalHistory is what a call keeps of its own refusals.
type refusalHistory struct {
	count   int
	firstAt time.Time
	// reopenings is its quota's count at the last one.
	reopenings int
	// ownPause comes before it joins its queue again.
	ownPause hold
}

// succeeded takes in a reply that was no refusal.
func (q *quota) succeeded(c *Call) {
	reopened := q.refusals > 0 && c.sent > q.paused
	q.guess.pass(c.sentAt, reopened)
	if q.refusals > 0 && c.sent > q.firstPaused {
		q.refusals, q.firstPaused, q.probingSince = 0, q.paused, time.Time{}
		q.reopenings++
		if !reopened { // it was slow, and a later call has been refused meanwhile
			q.refusals = 1
		}
	}
}

// survivesRefusal is false if a refusal might be one after which c is not sent again.
func (c *Call) survivesRefusal() bool {
	return c.request.Repeatable || c.origin.refusesWith == http.StatusTooManyRequests
}

// mayRiskRefusal reports whether c can be sent to find something out.
func (c *Call) mayRiskRefusal() bool {
	return c.survivesRefusal() && c.pacer.config.Advice.Attempts != 1
}

// blame returns the quotas that refused c, and whether their counts show it.
func (c *Call) blame(reply *dialect.Reply) (quotas []*quota, spent bool) {
	switch {
	case reply.Meaning == dialect.Unavailable:
		return []*quota{c.origin.capacity}, false
	case reply.Global && c.global != nil:
		return []*quota{c.global}, false
	}
	quotas = slices.DeleteFunc(slices.Clone(c.queue.quotas), func(q *quota) bool {
		inWaveOfSpent := c.sent < q.paused && q.guess.refused == 0
		return !inWaveOfSpent && (q.state != shown || min(q.remaining, q.last.remaining) >= q.need(c))
	})
	switch all := c.queue.quotas; {
	case len(quotas) > 0:
		return quotas, true
	case c.route.byValue: // one username's lock is no reason to hold the others
		return all[len(all)-1:], false
	default:
		return all, false
	}
}

// hint returns how long the reply says to wait, one way or another, or -1.
func (c *Call) hint(reply *dialect.Reply, spent []*quota, now time.Time) time.Duration {
	wait := reply.RetryAfter
	if wait >= 0 {
		return wait
	}
	for _, q := range spent {
		room := q.last.reset
		if q.rate > 0 { // its level errs low, and the API has said when it will be whole
			if refill := max(timeFor(q.need(c)-q.level(now), q.rate), 0); room <= 0 || refill < room {
				room = refill
			}
		}
		wait = max(wait, room)
	}
	return wait
}

// rest pauses the quotas that refused c, and tells v what follows.
func (c *Call) rest(v *Verdict, reply *dialect.Reply, now time.Time) {
	p, history := c.pacer, &c.history
	quotas, spent := c.blame(reply)
	if !spent {
		c.believeEstimates(now)
		quotas, spent = c.blame(reply)
	}
	hint := reply.RetryAfter
	if spent {
		hint = c.hint(reply, quotas, now)
	}
	// A policy's publisher, and an API that refuses with 409, want a whole window waited.
	probing := hint < 0 && p.contract == nil && reply.Status != http.StatusConflict
	othersPassed := history.count > 0 && history.reopenings != quotas[0].reopenings
	history.count, history.firstAt, history.reopenings = history.count+1, earliest(history.firstAt, now), quotas[0].reopenings
	v.Uncounted = p.contract == nil && p.config.Advice.Attempts > 1 && (probing || othersPassed)

	if q := quotas[0]; probing && !spent && q.lastRefused == c.number && q.refusals == 0 {
		// Only this request is refused, again, while others pass: its object is busy, or broken.
		history.ownPause = hold{until: now.Add(Backoff(history.count)), since: history.firstAt}
		v.Reopens = history.ownPause.until
		v.Uncounted = v.Uncounted && (reply.Meaning != dialect.Unavailable || history.count < brokenAfter)
		return
	}

	for _, q := range quotas {
		outrun := q.isOutrun(reply.RetryAfter)
		if c.sent > q.paused { // those that were in flight with the first are no new evidence
			q.paused, q.refusals = p.tick(), q.refusals+1
			if q.refusals == 1 {
				q.firstPaused = q.paused
			}
			if q.refusals > 1 && spent && !probing && !outrun && q.markShared(now) { // a new window was spent before this client touched it
				v.Shared = append(v.Shared, q.reading())
			}
		}
		if q.lastRefused = c.number; p.contract == nil && (!spent || probing) {
			q.guess.refuse(c.sentAt, now, hint >= 0)
		}
		wait := hint
		switch {
		case probing:
			wait, q.probingSince = q.guess.nextProbe(now), earliest(q.probingSince, now)
		case hint < 0:
			q.window = cmp.Or(q.window, usualWindow) // asking again would tell nothing
			wait = shortestWindow(quotas)
		}
		if wait = min(max(wait, Backoff(q.refusals)), longestPause); q.pausedUntil.Before(now.Add(wait)) {
			q.pausedUntil = now.Add(wait + p.jitter(wait))
		}
		if hint < 0 && spent {
			q.pausedUntil = latest(q.pausedUntil, q.resetsBy)
		}
		// Answers that are still being written may put off the time when a bucket has room, more than once.
		if q.early.refuse() || outrun && now.Sub(history.firstAt) < p.config.Advice.MaxWait {
			v.Uncounted = p.config.Advice.Attempts > 1
		}
		if !outrun {
			q.doubtRefill()
		}
		if q.rate == 0 || !spent || outrun { // a bucket needs no probe while its count can be believed
			q.forget(p.tick())
		}
		v.Reopens = latest(v.Reopens, q.pausedUntil)
	}
	if probing {
		history.ownPause = hold{until: v.Reopens.Add(headStart), since: quotas[0].probingSince}
	}
}

func shortestWindow(quotas []*quota) time.Duration {
	shortest := longestPause
	for _, q := range quotas {
		shortest = min(shortest, cmp.Or(q.window, usualWindow))
	}
	return shortest
}

// jitter keeps the clients of one API from coming back together.
func (p *Pacer) jitter(wait time.Duration) time.Duration {
	most := min(wait/10, mostJitter)
	if set := p.config.Advice.Jitter; set != nil {
		most = *set
	} else if p.contract == nil { // no publisher has asked for it
		most /= 5
	}
	// Jitter must not turn a wait that is accepted into one that is not.
	return rand.N(max(min(most, p.config.Advice.MaxWait-wait), 0) + 1)
}
