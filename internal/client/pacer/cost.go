package pacer

import (
	"cmp"
	"time"

	"github.com/cupo/cupo/internal/core/wire"
)

// A request's cost in tokens is estimated from its body, as if all of its prompt and
// all of its max_tokens counted. Some APIs do charge that. Others leave out what
// they have cached and what the model never writes, which may be nearly all of it.

const (
	// leastScale bounds the correction of estimates that are still believed.
	leastScale = 0.25
	// believedFor is how long an estimate is believed again, once a refusal has borne it out.
	believedFor = 10 * time.Minute
)

// costs is what a quota knows of how estimates compare with what it is charged.
type costs struct {
	// scale is what one unit of estimate really costs: fallen over estimated. It is zero until known.
	scale, fallen, estimated float64
	// answered is the reading of the latest volley that was learned from, and passed is its [volley.passed].
	answered sample
	passed   int64
	// loose says that a call has passed for less than its estimate, so calls need no room for that.
	loose         bool
	believedUntil time.Time
	// cacheMissed says that a call was refused for want of room for a prompt that it asked to have cached.
	cacheMissed bool
}

// estimate returns what c is expected to spend, before cost corrects that by experience.
func (q *quota) estimate(c *Call) int64 {
	for _, s := range c.route.spends {
		if s.limit == q.limit {
			return s.cost
		}
	}
	if q.tokens {
		return max(c.request.Tokens(q.name), 1)
	}
	return 1
}

func (q *quota) cost(estimate int64) float64 { return float64(estimate) * cmp.Or(q.scale, 1) }

// need returns how much must remain for c to be admitted.
func (q *quota) need(c *Call) float64 {
	estimate, size := q.estimate(c), float64(q.size)
	switch {
	case !q.tokens:
		return float64(estimate)
	case q.size == 0:
		return q.cost(estimate)
	case q.loose:
		return min(q.cost(estimate)+size/50, size)
	case estimate > q.size:
		return 0 // no wait would help, so let the API answer
	case q.inFlight == 0 && q.mayHitCache(c): // the one that filled the cache paid in full, and tells nothing of this one
		return size / 50
	default: // APIs admit by their own estimate, and round the counts that they show
		return min(max(q.cost(estimate), float64(estimate))+size/50, size)
	}
}

// mayHitCache reports whether it is worth a refusal to find out that c's prompt is free.
func (q *quota) mayHitCache(c *Call) bool {
	return c.request.Cacheable && !q.cacheMissed && q.limit == nil && c.pacer.config.Advice.Attempts != 1
}

// mostSince returns the most that could remain now, had nothing been spent since s.
// The quota is not whole again before the reset, which may be rounded up.
func (q *quota) mostSince(s sample, size float64, now time.Time) float64 {
	left, passed, reset := min(s.remaining+q.rounding(s.remaining), size), now.Sub(s.sentAt), s.reset-time.Second
	if s.sent == 0 || passed >= reset {
		return size
	}
	return left + (size-left)*float64(passed)/float64(reset)
}

// doubtEstimate takes in the count of a call that succeeded. Those of its volley that have done so cannot
// have been charged more than the count can have fallen. If they were thought to be, the cost starts again from there.
func (d debit) doubtEstimate(r *wire.Quota, c *Call, now time.Time) {
	q, v := d.quota, d.volley
	if !q.tokens || q.limit != nil || r.Limit <= 0 || r.Cost > 0 || d.estimate == 1 || now.Before(q.believedUntil) {
		return
	}
	v.succeeded += d.estimate
	lowest, believed := min(v.lowest, float64(r.Remaining)), float64(v.succeeded)
	if q.loose {
		believed = q.cost(v.succeeded)
	}
	if used := q.mostSince(v.before, float64(r.Limit), now) - lowest; believed > 1.25*(used+q.rounding(lowest)) {
		q.loose, q.fallen, q.estimated = true, max(used, 1), float64(v.succeeded)
		q.scale = q.fallen / q.estimated
		q.answered, q.passed = sample{remaining: lowest, sentAt: c.sentAt, sent: c.sent}, d.countedBefore+v.succeeded-v.refused
	}
}

// believeEstimates takes in a refusal that no count explains. An API may want room
// for all of max_tokens, and have given most of it back by the time that it answers.
// Or the prompt was not in its cache.
func (c *Call) believeEstimates(now time.Time) {
	for _, d := range c.debits {
		if d.last.remaining >= float64(d.estimate) {
			continue
		}
		d.cacheMissed = d.cacheMissed || c.request.Cacheable
		if d.loose {
			d.loose, d.believedUntil = false, now.Add(believedFor)
		}
	}
}

// learnCost compares the fall from one volley to the next with the estimates of the calls between.
// It waits for a volley's last reply, unless the estimates are loose and there is nothing else to go by.
func (d debit) learnCost(r *wire.Quota, s sample) {
	const memory = 0.9
	q, estimate := d.quota, float64(d.estimate)
	switch used := float64(q.size) - s.remaining; {
	case r.Cost > 0:
		q.scale = float64(r.Cost) / estimate
		return
	case q.scale > 0:
	case estimate > 1: // it is believed until the fall outweighs the rounding
		weight := estimate + 4*q.rounding(s.remaining)
		q.scale, q.fallen, q.estimated = 1, weight, weight
	case used > 0 && used <= s.remaining: // nothing else is known, and it cost at most that
		q.scale = used
	}
	before := q.answered
	if d.volley.away > 0 && !q.loose || d.volley.through < before.sentThrough {
		return
	}
	s.remaining, s.sentThrough = d.volley.lowest, d.volley.through
	spent := d.volley.passed() - q.passed
	q.answered, q.passed = s, d.volley.passed()
	refilled := before.remaining + q.rate*s.sentAt.Sub(before.sentAt).Seconds()
	sameWindow := q.rate == 0 && (q.resetsBy.IsZero() || s.sentAt.Before(q.resetsBy)) && s.remaining <= refilled
	overflowed := refilled > 1.02*float64(q.size) // a bucket that has been full for long hides what was spent
	if before.sent > 0 && (sameWindow || q.rate > 0 && !overflowed) {
		if spent > 0 {
			q.fallen, q.estimated = q.fallen*memory, q.estimated*memory
		}
		q.fallen, q.estimated = q.fallen+min(refilled, float64(q.size))-s.remaining, q.estimated+float64(spent)
		if q.scale = max(q.fallen, 1) / max(q.estimated, 1); !q.loose {
			q.scale = max(q.scale, leastScale)
		}
	}
}
