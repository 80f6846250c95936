package pacer

import (
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/wire"
)

// With a policy, each limit has a quota for each caller, and calls that spend the same ones share a queue.

func (c *Call) queueByRoute() *queue {
	p := c.pacer
	own := p.queues.get(key{origin: c.origin, who: c.route.id}, func() *queue {
		return &queue{quotas: []*quota{{state: hidden}}} // to pause, should an exempt request be refused all the same
	})
	quotas := make([]*quota, 0, 4)
	for _, s := range c.route.spends { // asked for each time, which keeps them in the table
		quotas = append(quotas, p.quotas.get(key{c.origin, s.caller, uint64(s.index)}, func() *quota {
			return &quota{name: s.name, size: s.quota, window: time.Duration(s.rule.Window) * time.Microsecond, tokens: s.metered, limit: s.limit}
		}))
	}
	if c.route.byValue { // the queue keeps its own, which stands for the value's limit
		quotas = append(quotas, own.quotas[len(own.quotas)-1])
	}
	if len(quotas) > 0 && !slices.Equal(quotas, own.quotas) {
		own.quotas = slices.Clone(quotas)
	}
	return own
}

// likenesses are the ways in which a reading may be of a quota, surest first.
// Sizes may differ from the policy's, since a quota may have been raised.
var likenesses = [...]func(*wire.Quota, *quota) bool{
	func(r *wire.Quota, q *quota) bool { return r.Name == q.name },
	func(r *wire.Quota, q *quota) bool { return strings.EqualFold(r.Name, q.name) },
	func(r *wire.Quota, q *quota) bool { return r.Limit == q.size },
	func(r *wire.Quota, q *quota) bool { return r.Tokens == q.tokens },
}

// matchLimits appends the quota that each reading describes, or nil. Of equals, the shortest window wins.
func (c *Call) matchLimits(described []*quota, readings []wire.Quota) []*quota {
	described = append(described, make([]*quota, len(readings))...)
	for _, alike := range likenesses {
		for i := range readings {
			for _, d := range c.debits {
				if described[i] == nil && !slices.Contains(described, d.quota) && alike(&readings[i], d.quota) {
					described[i] = d.quota
				}
			}
		}
	}
	return described
}

// resetTime returns when a quota that did not say so is sure to have room again.
func (l *limit) resetTime(q *quota, c *Call) time.Time {
	oneCall := q.window / time.Duration(max(q.size, 1)) * time.Duration(q.estimate(c))
	switch l.rule.Algorithm {
	case meter.Fixed:
		return l.clockWindowEnd(c.sentAt, c.origin.ahead)
	case meter.Anchored:
		return q.openedBy.Add(q.window)
	case meter.Bucket:
		return q.readAt.Add(oneCall)
	case meter.Sliding: // the count of this clock window starts to fade only in the next
		return l.clockWindowEnd(q.readAt, c.origin.ahead).Add(oneCall)
	default:
		return q.readAt.Add(blindPause)
	}
}

// clockWindowEnd returns when, by this clock, the server's window that holds at is over.
func (l *limit) clockWindowEnd(at time.Time, ahead time.Duration) time.Time {
	now := at.Add(ahead).UnixMicro()
	return at.Add(time.Duration(l.spanAt(now).end-now) * time.Microsecond)
}
