package engine

import (
	"iter"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/core/wire"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// An Exchange is one request on its way through the engine. The zero value is
// ready, and reusing one after Finish saves allocations. It is for one goroutine at a time.
type Exchange struct {
	engine *Engine
	decision
	// brakes are charges that wait for the API's answer: those of "blocks: counted".
	brakes   []store.Charge
	passages []passage
	reported []reportedCost
	progress

	uses    uint
	timing  bool
	inStore time.Duration

	// Room for work, kept from one request to the next.
	selected rules.Selection
	matches  []policy.Match
	scratch  []store.Charge
	view     wire.View
	text     []byte
	values   []headerValue
	fields   []Field
	trail    trail
}

// progress is what has been found out about a request. It starts as zero.
type progress struct {
	// err is the cause of a failure, if the fault is not the caller's.
	err     error
	origin  string   // the request's, if it may read a refusal
	status  int      // the API's, once it has answered
	meter   *metered // nil unless a limit needs more than the request's head
	account *account.Known

	// disowned says that the request has a key, and the source no account for it.
	disowned bool

	peek, preflight bool
	// recording says that the request has yet to go to history or to the decision log.
	recording bool
	// granted says that the API answered a preflight as one.
	granted bool
	// tentative says that a framework may still answer with another status.
	tentative bool
	// keyless says that a limit looked for a key and found none, and keyed that the request has one.
	keyless, keyed bool
}

func (x *Exchange) start(e *Engine, c *contract) {
	x.engine, x.contract = e, c
	x.failure, x.refused, x.badKey, x.progress = nil, false, false, progress{}
	x.brakes, x.passages, x.reported = x.brakes[:0], x.passages[:0], x.reported[:0]
}

// extend adds an element to a list that is reused, for the caller to fill in.
func extend[T any](list *[]T) *T {
	n := len(*list)
	if n == cap(*list) {
		*list = slices.Grow(*list, 1)
	}
	*list = (*list)[:n+1]
	return &(*list)[n]
}

// Refused reports whether the response must be the engine's and not the API's.
// Settle can make it so.
func (x *Exchange) Refused() bool { return x.refused }

// Err returns why the request could not be decided, or nil. It is refused, unless all its limits are shadow ones.
func (x *Exchange) Err() error { return x.err }

// Keyless reports whether a limit looked for the request's key and found none.
func (x *Exchange) Keyless() bool { return x.keyless }

// An Outcome is what one limit made of a request.
type Outcome struct {
	Limit            *rules.Limit
	Caller           caller.ID
	Quota, Remaining int64
	// Refused says that the limit had no room. A shadow limit lets the request through anyway.
	Refused bool
	// Charged is what the request has spent of the limit, less refunds, and Estimated the
	// part of that which the API did not report. They are final after Finish, which returns a slot.
	Charged, Estimated int64
}

// Outcomes yields an outcome for each limit that has been asked so far.
func (x *Exchange) Outcomes() iter.Seq[Outcome] {
	return func(yield func(Outcome) bool) {
		for i := range x.charges {
			c := &x.charges[i]
			o := Outcome{Limit: x.limitOf(c), Caller: c.Caller, Quota: c.Quota, Remaining: c.Remaining(), Refused: c.Refused}
			o.Charged, o.Estimated = x.spent(c)
			if !yield(o) {
				return
			}
		}
	}
}

// placeOf returns where a limit's charge is, or belongs, among the charges.
func (x *Exchange) placeOf(limit int) int {
	at, _ := slices.BinarySearchFunc(x.charges, limit, func(c store.Charge, limit int) int { return c.Limit - limit })
	return at
}
