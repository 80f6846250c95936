package engine

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

const (
	// trickleEvery is how often a spent gate lets a request through, so that a new good key gets in.
	trickleEvery = 5 * time.Second
	// longestGateWait is when a client has surely given up.
	longestGateWait = time.Minute
)

// A gate is a limit with "blocks: unknown". It counts the API's rejections, and
// holds back only requests whose key the API has not accepted. Each of those
// might be one more rejection, so no more of them are in flight than the limit
// has left.
//
// It keeps three counters of its own beside the limit's. Being in the store,
// they outlive a restart and are shared by nodes.
type gate struct {
	limit *rules.Limit
	// The counters' indexes: a key's mark, which is above zero while the key is
	// accepted; the unknown requests in flight; and the pause of a spent gate.
	mark, inFlight, pause int
	// markWindow is the least time for which a mark lasts.
	markWindow int64
	// recent spares the store a look for most accepted keys. If another node has
	// since seen a key rejected, this one learns it from the key's next answer.
	recent  [1 << 14]atomic.Pointer[acceptedKey]
	waiting queues
}

type acceptedKey struct {
	key     caller.ID
	renewAt int64 // from when an answer renews its mark
}

// newGate returns l's gate, and the stored limits with its counters added.
func newGate(p *policy.Policy, l *rules.Limit, stored []store.Limit) (*gate, []store.Limit) {
	longest := 24 * time.Hour // a key stays accepted for at least as long as its usage is kept
	for i := range p.Limits {
		longest = max(longest, p.Limits[i].Window.Duration())
	}
	n, own := len(stored), stored[l.Index]
	g := &gate{limit: l, mark: n, inFlight: n + 1, pause: n + 2, markWindow: longest.Microseconds()}
	return g, append(stored,
		store.Limit{Key: own.Key + " accepted " + longest.String(), Group: keyGroup(p.Name), Rule: meter.Rule{Algorithm: meter.Sliding, Window: g.markWindow}},
		store.Limit{Key: own.Key + " in flight", Group: own.Group + " in flight", Rule: meter.Rule{Algorithm: meter.Concurrent}},
		store.Limit{Key: own.Key + " pause", Group: own.Group, Rule: meter.Rule{Algorithm: meter.Anchored, Window: trickleEvery.Microseconds()}},
	)
}

// A passage is one request's way through a gate.
type passage struct {
	gate     *gate
	charge   store.Charge // of the gate's limit
	key      name         // zero if the request has none
	accepted *acceptedKey // nil if the request is unknown
	place    store.Charge // among those in flight, while it is Charged
	// retryAt is when to try again, if the gate is shut to this request.
	retryAt int64
	counted bool
}

func (g *gate) slotOf(key caller.ID) *atomic.Pointer[acceptedKey] {
	return &g.recent[key.Lo%uint64(len(g.recent))]
}

// remember keeps what the store has said of a key's mark.
func (g *gate) remember(mark *store.Charge) *acceptedKey {
	if mark.Used == 0 {
		g.slotOf(mark.Caller).Store(nil)
		return nil
	}
	accepted := &acceptedKey{mark.Caller, mark.Reset - g.markWindow}
	g.slotOf(mark.Caller).Store(accepted)
	return accepted
}

func (p *passage) recognize() bool {
	if accepted := p.gate.slotOf(p.key.id).Load(); accepted != nil && accepted.key == p.key.id {
		p.accepted = accepted
	}
	return p.accepted != nil
}

// change returns a charge that adds delta to one of the gate's counters.
func change(counter int, who name, delta int64) store.Charge {
	return store.Charge{Limit: counter, Caller: who.id, Hint: who.hint, Quota: 1, Cost: 1, Mode: store.Adjust, Delta: delta}
}

// enterGates takes the request through each of its gates. One that is shut to it
// has its limit charged with the others, so that it refuses as any limit does.
func (x *Exchange) enterGates(ctx context.Context) error {
	for i := range x.passages {
		p := &x.passages[i]
		if err := p.enter(ctx, x); err != nil {
			return err
		}
		if p.retryAt != 0 {
			x.charges = slices.Insert(x.charges, x.placeOf(p.charge.Limit), p.charge)
		}
	}
	return nil
}

// noteShutGates has those refusals name the end of the gate's pause.
func (x *Exchange) noteShutGates() {
	for i := range x.passages {
		if p := &x.passages[i]; p.retryAt != 0 {
			c := &x.charges[x.placeOf(p.charge.Limit)]
			c.RetryAt, p.counted = min(c.RetryAt, p.retryAt), c.Charged // it may have just reopened
		}
	}
}

func (x *Exchange) exitGates(ctx context.Context, status int) {
	for i := range x.passages {
		x.passages[i].exit(ctx, x, status)
	}
}

// enter waits until the gate lets the request through, or is shut to it.
func (p *passage) enter(ctx context.Context, x *Exchange) (err error) {
	if p.recognize() {
		return nil
	}
	if open, err := p.look(ctx, x); !open {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, longestGateWait)
	defer stop()
	gaveUp := p.gate.waiting.wait(waiting, p.charge.Caller, 1, func() (bool, opening) {
		var full bool
		if full, err = p.takePlace(ctx, x); full {
			return false, opening{at: time.Now().Add(slotPoll)}
		}
		return true, opening{}
	})
	if gaveUp != nil {
		return gaveUp
	}
	return err
}

// look finds out whether the key is accepted and whether the limit is spent.
// It reports whether the request has yet to take a place.
func (p *passage) look(ctx context.Context, x *Exchange) (open bool, err error) {
	g, id := p.gate, nameIn(&p.charge)
	x.scratch = append(x.scratch[:0], p.reading(), change(g.pause, id, 0))
	if p.key != (name{}) {
		x.scratch = append(x.scratch, change(g.mark, p.key, 0))
	}
	looks := x.scratch
	if _, err := x.ask(ctx, looks, ""); err != nil {
		return false, err
	}
	own, pause := &looks[0], &looks[1]
	switch {
	case len(looks) > 2 && looks[2].Used > 0:
		p.accepted = g.remember(&looks[2])
	case own.Remaining() > 0:
		return !g.limit.Shadow, nil
	case own.Size == 0:
		p.retryAt = own.RetryAt
	case pause.Used > 0:
		p.retryAt = min(own.RetryAt, pause.RetryAt)
	default:
		err = p.trickle(ctx, x, own.RetryAt)
	}
	return false, err
}

func (p *passage) reading() store.Charge {
	look := p.charge
	look.Mode = store.Adjust
	return look
}

// takePlace joins the requests in flight, unless they are as many as the limit has left.
func (p *passage) takePlace(ctx context.Context, x *Exchange) (full bool, err error) {
	if p.recognize() { // by another request's answer, while this one waited
		return false, nil
	}
	// The place is taken in the step that reads the limit, or an answer could come between the two.
	x.scratch = append(x.scratch[:0], p.reading(), store.Charge{Limit: p.gate.inFlight, Caller: p.charge.Caller, Hint: p.charge.Hint, Quota: policy.MaxQuota, Cost: 1})
	if _, err := x.ask(ctx, x.scratch, ""); err != nil {
		return false, err
	}
	own := x.scratch[0]
	if p.place = x.scratch[1]; p.place.Used <= own.Remaining() {
		return false, nil
	}
	x.scratch = p.leave(x.scratch[:0])
	if _, err := x.ask(context.WithoutCancel(ctx), x.scratch, ""); err != nil || own.Remaining() > 0 {
		return err == nil, err
	}
	return false, p.trickle(ctx, x, own.RetryAt)
}

// trickle lets the request through a spent gate if it is the first since the last pause.
func (p *passage) trickle(ctx context.Context, x *Exchange, reopens int64) error {
	x.scratch = append(x.scratch[:0], store.Charge{Limit: p.gate.pause, Caller: p.charge.Caller, Hint: p.charge.Hint, Quota: 1, Cost: 1})
	_, err := x.ask(ctx, x.scratch, "")
	if pause := &x.scratch[0]; err == nil && pause.Refused {
		p.retryAt = min(reopens, pause.RetryAt)
	}
	return err
}

// leave appends the charge that gives up the request's place, if it has one.
func (p *passage) leave(charges []store.Charge) []store.Charge {
	if !p.place.Charged {
		return charges
	}
	p.place.Mode, p.place.Delta, p.place.Charged = store.Adjust, -1, false
	return append(charges, p.place)
}

// exit gives up the request's place, and counts its answer. A status of zero is no answer.
func (p *passage) exit(ctx context.Context, x *Exchange, status int) {
	g, heldPlace := p.gate, p.place.Charged
	charges := p.leave(x.scratch[:0])
	mark := change(g.mark, p.key, 1)
	marks := p.key != name{}
	if g.limit.CountStatus.Has(status) {
		if !p.counted {
			count := p.charge
			count.Mode, count.CountRefused = store.Shadow, true // the answer counts, even past the quota
			charges = append(charges, count, change(g.pause, nameIn(&count), 1))
			p.counted = true
		}
		mark.Mode, marks = store.Clear, marks && p.recognize()
	} else {
		// An error does not show that the API looked at the key: a 404 seldom does, and a 502 never.
		succeeded := status != 0 && status < http.StatusBadRequest && !x.tentative
		marks = marks && succeeded && (!p.recognize() || x.now >= p.accepted.renewAt)
	}
	if marks {
		charges = append(charges, mark)
	}
	if x.scratch = charges; len(charges) == 0 {
		return
	}
	if _, err := x.ask(context.WithoutCancel(ctx), charges, ""); err == nil && marks {
		g.remember(&charges[len(charges)-1])
	}
	if heldPlace {
		g.waiting.wake(p.charge.Caller)
	}
}
