package pacer

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/store"
)

// A Request is what a pacer needs to know of one.
type Request struct {
	HTTP *http.Request
	dialect.Request
	// Repeatable says that it can be sent again even if it may have been executed.
	Repeatable bool
	// Background lets other requests go ahead of it.
	Background bool
}

// A Call is one request's dealings with a Pacer. For each attempt, call Wait
// and, if that succeeds, Done when the reply's header is in and Release when
// its body is over.
type Call struct {
	pacer    *Pacer
	request  Request
	began    time.Time
	deadline time.Time
	number   uint64 // its place in every queue

	origin *origin
	queue  *queue
	route  route // with a policy
	path         // without one

	place    int // in queue.calls
	watching *quota
	bell     chan struct{} // made when it first has to wait
	reported time.Time
	waited   bool

	history refusalHistory

	// Of the attempt in flight.
	debits  []debit
	sentAt  time.Time
	sent    uint64 // a tick
	charges []store.Charge
	spares  []store.Charge // places in the other windows where it may arrive
	ahead   time.Duration  // the origin's, when the charges were made
	hasSlot bool
}

// TooLongError is Wait's error when the request could not go before its deadline or
// within the longest wait accepted.
type TooLongError struct{ Until time.Time }

func (e *TooLongError) Error() string { return fmt.Sprint("no request can be sent until ", e.Until) }

// NewCall starts a request's dealings.
func (p *Pacer) NewCall(r Request) *Call {
	c := p.ended.Get().(*Call)
	c.pacer, c.request = p, r
	c.deadline, _ = r.HTTP.Context().Deadline()
	if p.contract != nil {
		c.route = p.contract.route(&c.request, c.route.spends)
	} else {
		c.path = pathOf(&r)
	}
	return c
}

// Recycle lets a later call have c's memory. Nothing may use c afterwards.
func (c *Call) Recycle() {
	p := c.pacer
	*c = Call{bell: c.bell, debits: c.debits[:0], charges: c.charges[:0], route: route{spends: c.route.spends[:0]}}
	p.ended.Put(c)
}

// Wait returns when the request may be sent. Its error is a *TooLongError, the
// context's or the store's.
func (c *Call) Wait() (err error) {
	p := c.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	c.waited, c.reported = false, time.Time{}
	if err := c.standAside(); err != nil {
		return err
	}
	now := time.Now()
	c.enter(now)
	defer func() {
		c.watch(nil)
		c.queue.leave(c)
		if err != nil {
			c.origin.calls--
			c.freeSlot()
		}
	}()

	for ; c.request.HTTP.Context().Err() == nil; now = time.Now() {
		c.changeQueue()
		h, err := c.try(now)
		if err != nil || !h.holds() {
			return err
		}
		c.freeSlot()
		opens := c.opens(h)
		if c.tooLong(opens, h.since, now) {
			return &TooLongError{opens}
		}
		c.sleep(h.until, opens)
	}
	return c.request.HTTP.Context().Err()
}

// standAside sits out a wait that is this call's alone, outside its queue so that others go on.
func (c *Call) standAside() error {
	ctx := c.request.HTTP.Context()
	for h := c.history.ownPause; h.holds() && ctx.Err() == nil && time.Now().Before(h.until); {
		if c.tooLong(h.until, h.since, time.Now()) {
			return &TooLongError{h.until}
		}
		c.sleep(h.until, h.until)
	}
	return ctx.Err()
}

func (c *Call) enter(now time.Time) {
	p := c.pacer
	if c.number == 0 {
		c.number, c.began = p.tick(), now
		if c.request.Background {
			c.number |= 1 << 63
		}
	}
	at := originOf(c.request.HTTP)
	c.origin = p.origins.get(at, func() *origin { return &origin{originKey: at} })
	c.origin.calls++
	if p.contract != nil {
		c.queue = c.queueByRoute()
	} else {
		c.queue = c.queueByPath()
	}
	c.queue.join(c)
}

// opens returns the earliest that c can go, if it is known, and lets its queue know.
func (c *Call) opens(h hold) time.Time {
	if c.queue.first() == c {
		if h.forReply {
			h.until = time.Time{}
		}
		c.queue.shutUntil(h.until)
	}
	return c.queue.opens
}

// tooLong reports whether c will not wait until opens. since is that of the hold.
func (c *Call) tooLong(opens, since, now time.Time) bool {
	if !since.IsZero() {
		now = latest(since, c.began)
	}
	return c.misses(opens) || opens.Sub(now) > c.pacer.config.Advice.MaxWait
}

func (c *Call) misses(opens time.Time) bool { return !c.deadline.IsZero() && !opens.Before(c.deadline) }

// try sends c on its way, or says what holds it. It may unlock the pacer for a while.
func (c *Call) try(now time.Time) (hold, error) {
	p := c.pacer
	h := c.hold(now)
	if !h.holds() && p.slots != nil && !c.hasSlot {
		if err := c.takeSlot(); err != nil {
			return h, err
		}
		now = time.Now()
		h = c.hold(now)
	}
	if h.holds() {
		return h, nil
	}

	c.depart(now)
	if len(c.route.spends) == 0 {
		return h, nil
	}
	c.prepareCharges(now)
	c.expectBell() // a reply that comes meanwhile must not be missed
	p.mu.Unlock()
	h, err := c.charge(now)
	p.mu.Lock()
	if err != nil || h.holds() {
		c.endFlight()
		c.refund(now)
	}
	return h, err
}

// quotas yields all that c spends.
func (c *Call) quotas(yield func(*quota) bool) {
	for _, q := range c.queue.quotas {
		if !yield(q) {
			return
		}
	}
	if c.global != nil && yield(c.global) {
		yield(c.origin.capacity)
	}
}

// hold returns the longest of the things that hold c, and has c woken when it changes.
func (c *Call) hold(now time.Time) (longest hold) {
	if c.queue.first() != c {
		c.watch(nil)
		return hold{forReply: true}
	}
	if h := c.queue.probe.hold(c, now); c.queue.unconfirmed && h.holds() {
		c.watch(nil)
		return h
	}
	var culprit *quota
	for q := range c.quotas {
		if h := q.hold(c, now); h.outlasts(longest) && !c.mayTestBorrowed(h, q, now) {
			longest, culprit = h, q
		}
	}
	c.watch(culprit)
	return longest
}

func (c *Call) depart(now time.Time) {
	c.sentAt, c.sent, c.debits = now, c.pacer.tick(), c.debits[:0]
	if c.debits == nil {
		c.debits = make([]debit, 0, len(c.queue.quotas)+2)
	}
	if c.queue.unconfirmed {
		c.queue.probe.add(c, now)
		c.queue.root.trusted = true // until a reply says otherwise
	}
	for q := range c.quotas {
		c.debits = append(c.debits, q.debit(c, now))
	}
}

// endFlight takes c out of the counts of what is in flight.
func (c *Call) endFlight() {
	c.queue.probe.remove(c)
	for _, d := range c.debits {
		d.inFlight -= d.estimate
		d.volley.away -= d.estimate
		d.probe.remove(c)
		d.wake()
	}
}

// refund gives back what depart took, for a request that spent nothing.
func (c *Call) refund(now time.Time) {
	for _, d := range c.debits {
		d.adjust(d.cost(d.estimate), now)
		d.refused += d.estimate
		d.volley.refused += d.estimate
	}
}

// takeSlot waits, unlocked, for a place among the requests in flight.
func (c *Call) takeSlot() error {
	p, ctx := c.pacer, c.request.HTTP.Context()
	select {
	case p.slots <- struct{}{}:
	default:
		p.mu.Unlock()
		defer p.mu.Lock()
		c.report(time.Time{})
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.hasSlot = true
	return nil
}

func (c *Call) freeSlot() {
	if c.hasSlot {
		c.hasSlot = false
		<-c.pacer.slots
	}
}

func (c *Call) expectBell() {
	if c.bell == nil {
		c.bell = make(chan struct{}, 1)
	}
}

// wake has a waiting call look again. c may be nil.
func (c *Call) wake() {
	if c != nil {
		select {
		case c.bell <- struct{}{}:
		default:
		}
	}
}

// sleep waits, unlocked, until c is woken or until comes, unless that is zero. It reports opens as the wait's end.
func (c *Call) sleep(until, opens time.Time) {
	c.expectBell()
	c.pacer.mu.Unlock()
	defer c.pacer.mu.Lock()
	c.report(opens)
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-alarm:
	case <-c.bell:
	case <-c.request.HTTP.Context().Done():
	}
}

// report tells of a wait once, and again if it turns out to be longer.
func (c *Call) report(until time.Time) {
	if !c.waited || until.After(c.reported.Add(time.Second)) {
		c.waited, c.reported = true, until
		c.pacer.config.OnWait(c.request.HTTP, until)
	}
}
