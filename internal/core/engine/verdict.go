package engine

import (
	"time"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// blockedWait is what a blocked caller is told to wait, since a block has no reopening.
const blockedWait = time.Minute

// A decision is what the limits have made of a request.
type decision struct {
	contract *contract
	// charges are in the order of their limits. The Delta of each is what settling has added to its Cost.
	charges []store.Charge
	now     int64
	// failure is a refusal that is not the policy's.
	failure *Reply
	// badKey says that the API has rejected the request's key.
	refused, badKey bool
}

func (d *decision) limitOf(c *store.Charge) *rules.Limit { return d.contract.limits[c.Limit] }

// A Verdict is a decision as one limit tells it.
type Verdict struct {
	// Limit is the binding one. It is nil, and the numbers zero, if no limit shows.
	Limit                   *rules.Limit
	Quota, Remaining, Reset int64
	Refused                 bool
	RetryAfter              time.Duration
}

// Describe fills in a zero Verdict.
func (d *decision) Describe(v *Verdict) {
	if v.Refused = d.refused; d.refused {
		v.RetryAfter = d.RetryAfter()
	}
	if l, c := d.Binding(); l != nil {
		v.Limit, v.Quota, v.Remaining, v.Reset = l, c.Quota, c.Remaining(), c.Reset
	}
}

// Binding returns the limit that matters most to the caller, and its charge: on a
// refusal the one that would refuse longest, else the one with least remaining.
// They are nil if no limit shows.
func (d *decision) Binding() (*rules.Limit, *store.Charge) {
	var binding *store.Charge
	for i := range d.charges {
		if c := &d.charges[i]; d.shows(c) && (binding == nil || d.bindsMore(c, binding)) {
			binding = c
		}
	}
	if binding == nil {
		return nil, nil
	}
	return d.limitOf(binding), binding
}

func (d *decision) bindsMore(c, other *store.Charge) bool {
	if d.refused && c.RetryAt != other.RetryAt {
		return c.RetryAt > other.RetryAt
	}
	return c.Remaining() < other.Remaining() || c.Remaining() == other.Remaining() && c.Reset > other.Reset
}

// shows reports whether the caller may see a charge's limit.
func (d *decision) shows(c *store.Charge) bool {
	switch l := d.limitOf(c); {
	case l.Shadow, c.Quota == policy.Unlimited:
		return false
	case l.Selective():
		return d.refused && c.RetryAt != 0
	default:
		return !d.badKey || !l.OfAccount()
	}
}

// RetryAfter returns how long a refused request must wait, and zero for any other.
func (d *decision) RetryAfter() time.Duration {
	if !d.refused {
		return 0
	}
	if _, c := d.Binding(); c != nil {
		return time.Duration(max(c.RetryAt-d.now, 1)) * time.Microsecond
	}
	if d.failure == &blockedReply {
		return blockedWait
	}
	return time.Second
}

// Never reports whether no wait will help: the cost is above a quota, or the caller is blocked.
func (d *decision) Never() bool {
	for i := range d.charges {
		if c := &d.charges[i]; d.shows(c) && c.Cost > c.Size {
			return true
		}
	}
	return d.failure == &blockedReply
}
