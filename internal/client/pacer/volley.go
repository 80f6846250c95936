package pacer

import (
	"math"
	"time"
)

// raceTime is how far apart two calls can leave and still arrive in either order.
const raceTime = refusalTime / 4

// A volley is calls that left so close together that nothing tells in which order
// they arrived. The count in the reply to one may include any of the others, so
// they are read as a group: the lowest count includes all that have been answered.
type volley struct {
	// through is the quota's sum of estimates sent, up to the last of these.
	through int64
	// These sum the estimates of those still in flight, and of those that have succeeded.
	away, succeeded int64
	// refused sums those that were refused, of these and of the earlier calls. Refusals are quick.
	refused int64
	lowest  float64
	// before is the last reading that came before any of these left.
	before sample
}

// passed sums the estimates of the calls up to the last of these, less those that cost nothing.
func (v *volley) passed() int64 { return v.through - v.refused }

// joinVolley returns the volley of a call that leaves now, before the quota's sums include it.
func (q *quota) joinVolley(estimate int64, now time.Time) *volley {
	v := q.volley
	if v == nil || v.away > 0 && q.volleyIsOver(now) {
		v = new(volley)
	}
	if v.away == 0 { // it is new, or no call needs it any more
		q.volley, q.volleyBegan, v.lowest, v.succeeded, v.refused = v, now, math.Inf(1), 0, q.refused
		v.before = q.last
	}
	v.through, v.away = q.sent+estimate, v.away+estimate
	return v
}

// volleyIsOver reports whether a call that leaves now is too late for the latest volley. Once a count
// has come back, it is: callers who send again on each reply would otherwise keep one volley open,
// and nothing is learned of costs until it ends.
func (q *quota) volleyIsOver(now time.Time) bool {
	return !math.IsInf(q.volley.lowest, 1) || now.Sub(q.departedAt) > raceTime || now.Sub(q.volleyBegan) > refusalTime
}
