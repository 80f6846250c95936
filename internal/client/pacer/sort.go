package pacer

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/wire"
	"github.com/cupo/cupo/store"
)

// Without a policy, the pacer has to learn which requests spend which quotas.
// Each shape of path has a queue. A new queue borrows the quotas of its root,
// which stands for all paths with its method and first word, and its first reply
// says whether that was right.

const (
	// maxQuotas bounds the quotas remembered for one scope.
	maxQuotas = 64
	// convincing is how many cases in a row make a rule.
	convincing = 3
	// worthARefusal is the wait beyond which a borrowed quota is put to the test.
	worthARefusal = 5 * time.Second
)

// A path is what a call is sorted by.
type path struct {
	// who is credential, with the model if there is one.
	credential, who store.Caller
	// These hash the method and the path's words, only its first word, and its first id.
	shape, rootShape, resource uint64

	// shapeQueue is the queue of the shape, whatever the resource.
	shapeQueue *queue
	scope      *scope
	// global is the quota of all the credential's requests, which only a refusal can reveal.
	global *quota
}

// A scope is the quotas met by one credential, for one model or resource, at one origin.
type scope struct {
	quotas []*quota
	// common is the quotas that the last roots in a row, so many, all turned out to have.
	common []*quota
	agreed int
	global *quota // in the scope of a bare credential
}

func (s *scope) busy() bool { return s.global != nil && s.global.busy() }

// sorting is what a queue knows of its own quotas.
type sorting struct {
	// unconfirmed says that they are borrowed, until a probe has been answered.
	unconfirmed bool
	probe       probe
	root        *queue

	// Of a root: the last queue to borrow its quotas was not proved wrong, and when a request last passed.
	trusted  bool
	passedAt time.Time

	// byResource says that each resource has a queue of its own. That is assumed
	// where replies name a bucket, until enough new resources have shown theirs already in use.
	byResource bool
	inUse      int
}

var shapeSeed = maphash.MakeSeed()

func pathOf(r *Request) (p path) {
	const prime = 0x100000001b3
	p.credential = dialect.Credential(r.HTTP)
	if p.who = p.credential; r.Model != "" {
		p.who = mix(p.who, caller.Hash(r.Model))
	}
	p.shape = maphash.String(shapeSeed, r.HTTP.Method)
	for segment := range strings.SplitSeq(r.HTTP.URL.Path, "/") {
		p.shape *= prime
		switch isID := strings.ContainsFunc(segment, isDigit); {
		case isID && p.rootShape != 0 && p.resource == 0: // one before the first word is a version
			p.resource = maphash.String(shapeSeed, segment)
		case !isID && segment != "" && segment != "api":
			if p.shape ^= maphash.String(shapeSeed, segment); p.rootShape == 0 {
				p.rootShape = ^p.shape
			}
		}
	}
	if p.rootShape == 0 {
		p.rootShape = ^p.shape
	}
	return p
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func (c *Call) queueByPath() *queue {
	if c.origin.capacity == nil {
		c.origin.capacity = &quota{name: "503", state: hidden}
	}
	whole := c.scopeOf(c.credential)
	if whole.global == nil {
		whole.global = &quota{name: "global", state: hidden}
	}
	c.global, c.shapeQueue = whole.global, c.queueOf(c.who)
	if c.shapeQueue.byResource && c.resource != 0 {
		return c.queueOf(mix(c.who, store.Caller{Lo: c.resource}))
	}
	return c.shapeQueue
}

func (c *Call) scopeOf(who store.Caller) *scope {
	return c.pacer.scopes.get(key{origin: c.origin, who: who}, func() *scope { return new(scope) })
}

// queueOf returns the queue of c's shape in one scope, and makes that c's scope.
func (c *Call) queueOf(who store.Caller) *queue {
	queues := &c.pacer.queues
	c.scope = c.scopeOf(who)
	return queues.get(key{c.origin, who, c.shape}, func() *queue {
		root := queues.get(key{c.origin, who, c.rootShape}, func() *queue {
			if c.scope.agreed >= convincing {
				return &queue{quotas: c.scope.common, unconfirmed: true}
			}
			return &queue{quotas: []*quota{{}}, unconfirmed: true}
		})
		return &queue{quotas: root.quotas, model: c.request.Model, unconfirmed: true, root: root}
	})
}

// changeQueue moves a waiting call to its resource's queue, once there are such.
func (c *Call) changeQueue() {
	if c.queue == c.shapeQueue && c.queue.byResource && c.resource != 0 {
		c.watch(nil)
		c.queue.leave(c)
		c.queue = c.queueByPath()
		c.queue.join(c)
	}
}

// mayTestBorrowed reports whether c should go in spite of q, which its queue has only
// borrowed. A long wait is worth the risk of one refusal for each root, though
// not during a pause that the server has asked for.
func (c *Call) mayTestBorrowed(h hold, q *quota, now time.Time) bool {
	if own := c.queue; !own.unconfirmed || own.root.unconfirmed || own.root.trusted {
		return false
	}
	return !h.forReply && h.until.Sub(now) > worthARefusal && !now.Before(q.pausedUntil) && c.mayRiskRefusal()
}

// sort appends the quota that each reading describes, and gives them to c's queue.
func (c *Call) sort(described []*quota, readings []wire.Quota, answered bool, now time.Time) []*quota {
	own, root, moved := c.queue, c.queue.root, false
	for i := range readings {
		r := &readings[i]
		fits := func(q *quota) bool {
			return q.describedBy(r) && !slices.Contains(described, q) && !q.contradictedBy(r, c, now)
		}
		if at := slices.IndexFunc(own.quotas, fits); at >= 0 {
			described = append(described, own.quotas[at])
		} else {
			described, moved = append(described, c.scope.find(r, fits)), true
		}
		if r.Bucket && own.unconfirmed {
			c.weighResource(r)
		}
	}
	if moved {
		own.quotas, root.trusted = slices.Clone(described), root.trusted && !own.unconfirmed
		for _, away := range own.probe.calls {
			away.debitLate(now)
		}
	}
	if len(readings) > 0 {
		c.debitLate(now)
	}
	if answered {
		root.passedAt = now
	} else if len(readings) == 0 {
		return described
	}
	if root.unconfirmed && len(readings) > 0 {
		root.unconfirmed = false
		if s := c.scope; slices.Equal(s.common, own.quotas) {
			s.agreed++
		} else {
			s.common, s.agreed = own.quotas, 1
		}
	}
	own.unconfirmed, root.quotas = false, own.quotas
	return described
}

// debitLate charges a call in flight to the quotas that its queue has gained since it left.
func (c *Call) debitLate(now time.Time) {
	for _, q := range c.queue.quotas {
		if !slices.ContainsFunc(c.debits, func(d debit) bool { return d.quota == q }) {
			c.debits = append(c.debits, q.debit(c, now))
		}
	}
}

// find returns the first quota that fits, or a new one for r.
func (s *scope) find(r *wire.Quota, fits func(*quota) bool) *quota {
	if at := slices.IndexFunc(s.quotas, fits); at >= 0 {
		return s.quotas[at]
	}
	q := &quota{name: r.Name, size: max(r.Limit, 0), tokens: r.Tokens}
	s.quotas = append(s.quotas[max(len(s.quotas)+1-maxQuotas, 0):], q)
	return q
}

// weighResource takes a queue's first reading of a named bucket as evidence on byResource.
func (c *Call) weighResource(r *wire.Quota) {
	shape := c.shapeQueue
	switch {
	case shape.inUse >= convincing:
	case c.queue != shape && r.Limit-r.Remaining > int64(len(c.queue.probe.calls))+1:
		shape.inUse++
	default:
		shape.inUse = 0
	}
	shape.byResource = shape.inUse < convincing
}

func (q *quota) describedBy(r *wire.Quota) bool {
	return q.readBy != nil && q.name == r.Name && q.size == max(r.Limit, 0) && q.tokens == r.Tokens
}

// contradictedBy reports whether r, though it looks the same, must be another
// quota: more remains of it than a different queue was told, in the same window.
func (q *quota) contradictedBy(r *wire.Quota, c *Call, now time.Time) bool {
	if q.readBy == c.queue || q.refill != atReset || c.sent < q.read || float64(r.Remaining) < max(q.remaining, 1) {
		return false
	}
	if now.Before(q.pausedUntil) {
		return c.queue.unconfirmed
	}
	if q.resetsBy.IsZero() {
		return c.queue.unconfirmed && q.remaining == 0 && now.Before(q.readAt.Add(usualWindow))
	}
	// A reset is only known to a second or two.
	return now.Before(q.resetsBy.Add(-2*time.Second - now.Sub(c.sentAt)))
}
