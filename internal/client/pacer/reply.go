package pacer

import (
	"net/http"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/internal/core/wire"
)

// throttlingTime is how long after a success a 503 is still taken for throttling, and not for an outage.
const throttlingTime = 30 * time.Second

// A Verdict is what follows from a reply.
type Verdict struct {
	// Refused says that a limit turned the request away for now. The next Wait sits out the pause.
	Refused bool
	// Uncounted says that the refusal uses up no attempt: the request was a probe,
	// or only lost a race for a quota that others are getting through, or are still being charged to.
	Uncounted bool
	// Reopens is when a refusal's pause ends.
	Reopens time.Time
	// Low and Shared are the quotas that have just turned out so.
	Low, Shared []Reading
}

// A Reading is the state of a quota. Its name and limit may be unknown.
type Reading struct {
	Quota            string
	Limit, Remaining int64
}

// Done learns from an attempt's reply, which came with this header. Both are empty if none came.
func (c *Call) Done(reply *dialect.Reply, header http.Header) Verdict {
	p, now := c.pacer, time.Now()
	p.mu.Lock()
	v := c.land(reply, now)
	p.mu.Unlock()
	if reply.Status != 0 && len(c.charges) > 0 {
		v.Shared = append(v.Shared, c.settle(header, reply.Date, now)...)
	}
	return v
}

func (c *Call) land(reply *dialect.Reply, now time.Time) (v Verdict) {
	c.origin.calls--
	if !reply.Date.IsZero() {
		c.origin.setClock(reply.Date, c.sentAt, now)
	}
	v.Refused = c.isRefusal(reply, now)
	answered := !v.Refused && answers(reply.Status)

	// described[i] is the quota that reply.Quotas[i] describes, if any.
	described := make([]*quota, 0, 4)
	if c.pacer.contract != nil {
		described = c.matchLimits(described, reply.Quotas)
	} else {
		described = c.sort(described, reply.Quotas, answered, now)
	}
	c.endFlight()
	defer c.queue.first().wake()
	if v.Refused {
		c.refund(now)
	}

	for _, d := range c.debits {
		d.counted += d.estimate
		switch at := slices.Index(described, d.quota); {
		case at >= 0:
			if reply.Status/100 == 2 && !v.Refused {
				d.doubtEstimate(&reply.Quotas[at], c, now)
			}
			d.observe(&reply.Quotas[at], c, now)
			c.warn(&v, d.quota, now)
		case answered && d.state == unknown && c.sent > d.opened:
			d.state, d.rate, d.resetsBy = hidden, 0, time.Time{}
		default:
			d.spendUnseen()
		}
		if answered {
			d.succeeded(c)
		}
	}
	if v.Refused {
		if reply.Meaning != dialect.Unavailable {
			c.origin.refusesWith = reply.Status
		}
		c.rest(&v, reply, now)
	}
	return v
}

// isRefusal adds what the origin's earlier replies tell to what this one says.
func (c *Call) isRefusal(reply *dialect.Reply, now time.Time) bool {
	switch reply.Meaning {
	case dialect.Refused:
		// An API that refuses with 409 means something else by a 429 that shows room.
		hasRoom := len(reply.Quotas) > 0 && !slices.ContainsFunc(reply.Quotas, func(q wire.Quota) bool { return q.Remaining == 0 })
		return !hasRoom || reply.Status != http.StatusTooManyRequests || c.origin.refusesWith != http.StatusConflict
	case dialect.SeemsRefused:
		return true
	case dialect.Unavailable:
		return now.Sub(c.queue.root.passedAt) < throttlingTime
	default:
		return false
	}
}

func (c *Call) warn(v *Verdict, q *quota, now time.Time) {
	if q.runsLow() {
		v.Low = append(v.Low, q.reading())
	}
	// With a store the others may be sibling processes, which only it can tell.
	if q.noteOthers() && c.pacer.config.Store == nil && q.markShared(now) {
		v.Shared = append(v.Shared, q.reading())
	}
}

// answers reports whether a status is the API's own word on a known caller, so
// that a lack of rate-limit headers means something.
func answers(status int) bool {
	return status > 0 && status < http.StatusInternalServerError && status != http.StatusUnauthorized && status != http.StatusTooManyRequests
}

// Holds reports whether the attempt has anything to Release.
func (c *Call) Holds() bool { return c.hasSlot || c.route.concurrent }

// Release ends an attempt. It does nothing the second time.
func (c *Call) Release() {
	if c.route.concurrent {
		c.releaseSlots()
	}
	c.freeSlot()
}
