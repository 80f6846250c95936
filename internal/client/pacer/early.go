package pacer

import (
	"time"

	"github.com/cupo/cupo/internal/core/wire"
)

// A reset that is a time of day is measured from a Date, which is rounded down. If
// the server also rounds the reset up, a window of 3 s that opens with its first
// request always seems to last 4 s. No header tells that from a real 4 s, so one
// request finds out, by going a second early. If it is refused, no other does.

// longestEarly is the longest window of which a second is worth a refusal.
const longestEarly = 20 * time.Second

// earlyEnd is what a quota knows of whether its windows end before their resets.
type earlyEnd struct {
	// opening is the reset, in whole seconds, of the first window that this client opened.
	opening time.Duration
	// repeated says that another window has opened with the same reset, and current that this one did.
	repeated, current bool
	ruledOut          bool
}

// noteOpening takes in the first reading of a window.
func (q *quota) noteOpening(r *wire.Quota) {
	e, reset := &q.early, (r.Reset + time.Second - 1).Truncate(time.Second)
	openedByUs := !q.tokens && q.size > 0 && q.size-r.Remaining <= q.inFlight+1
	switch e.current = false; {
	case e.ruledOut || q.limit != nil || !r.UnixReset || !openedByUs:
	case e.opening == 0:
		e.opening = reset
	case e.opening == reset:
		e.repeated, e.current = true, time.Second < reset && reset <= longestEarly
	case !e.repeated: // windows that follow the clock end on its seconds
		e.ruledOut = true
	}
}

// endFor returns when c may take the window to be over.
func (q *quota) endFor(c *Call) time.Time {
	end := q.resetsBy.Add(q.slidingMargin())
	if q.early.current && c.mayRiskRefusal() {
		return earliest(end, q.openedBy.Add(q.early.opening-time.Second))
	}
	return end
}

// refuse takes in a refusal, and reports whether going early may have caused it.
func (e *earlyEnd) refuse() (suspected bool) {
	suspected = e.repeated && !e.ruledOut && e.opening <= longestEarly
	e.current, e.ruledOut = false, e.ruledOut || suspected
	return suspected
}
