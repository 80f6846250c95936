package account

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/rules"
)

const (
	defaultTTL = time.Minute
	// Refreshes have calls of their own, so that new keys cannot hold them up.
	newCalls, refreshCalls = 32, 16
	// maxQueued bounds the lookups of each kind that are under way or wait for their turn.
	maxQueued = 2048
	// maxMisses is how many of an address's lookups may find nothing in a minute.
	maxMisses = 300
	// maxKey is what servers take in one header. A longer key is nobody's.
	maxKey = 8000
	// grace is for how long a known key outlasts its "no account", which gives the other keys time to show if the source is at fault.
	grace = 2 * time.Second
)

// A lookup asks the application whose keys are.
type lookup struct {
	*Directory
	endpoint  atomic.Pointer[endpoint]
	known     table[*entry]
	strangers table[struct{}]
	misses    table[*atomic.Int64] // by address
	health    health
	saved     saver

	first, again lane
	mu           sync.Mutex
	flights      map[hash]*flight
}

// An endpoint is all of a lookup that a reload can change.
type endpoint struct {
	url    *url.URL
	secret string
	ttl    time.Duration
	place  rules.Part
}

// An entry is what the application last said of a key that has had an account.
type entry struct {
	key     caller.ID
	account *Known
	// confirmed is when it last gave the account, and denied, unless zero, since when it has given none.
	confirmed, denied time.Duration
	due               atomic.Int64 // when to ask again
}

// A lane bounds the lookups of one kind.
type lane struct {
	slots  chan struct{}
	queued int
}

// A flight is one lookup, and all the requests that wait for it.
type flight struct {
	key    Key
	place  hash
	old    *entry // nil for a new key
	lane   *lane
	asked  atomic.Bool // it has had its turn
	done   chan struct{}
	found  Finding
	giveUp time.Duration
}

// openLookup keeps what an earlier lookup knew, since a reload may have brought a wrong URL.
func (d *Directory) openLookup(r *rules.Rules, old Source) (*lookup, error) {
	config := r.Policy.Account.Lookup
	secret, err := secretIn("account.lookup", config.SecretEnv)
	if err != nil {
		return nil, err
	}
	l, ok := old.(*lookup)
	if !ok {
		l = &lookup{Directory: d, flights: map[hash]*flight{}, health: health{directory: d, denied: map[caller.ID]time.Duration{}}}
		l.known.most, l.strangers.most, l.misses.most = maxKnown, maxStrangers, maxStrangers
		l.first.slots, l.again.slots = make(chan struct{}, newCalls), make(chan struct{}, refreshCalls)
	}
	target, _ := url.Parse(config.URL) // the policy is valid
	l.endpoint.Store(&endpoint{target, secret, cmp.Or(config.TTL, defaultTTL), r.KeyAsSent()})
	if !ok {
		l.saved.start(l)
	}
	return l, nil
}

// memory is for how long an account outlasts the last answer that gave it.
func (l *lookup) memory() time.Duration { return max(longestMemory, 2*l.endpoint.Load().ttl) }

func (l *lookup) Failure() error { return l.health.failure() }

func (l *lookup) Find(ctx context.Context, key Key) Finding {
	place, now := hashOf(key.Hint).spelled(key.Bearer), l.now()
	e, ok := l.known.get(place, now)
	if !ok {
		e, ok = l.restore(key, place, now)
	}
	if !ok {
		return l.findNew(ctx, key, place, now)
	}
	if due := e.due.Load(); (int64(now) >= due || l.health.wantsWitness(now)) && e.due.CompareAndSwap(due, int64(now+l.retryAfter())) && l.health.mayAsk(now, true) {
		l.fly(&flight{key: key, place: place, old: e, lane: &l.again, giveUp: now + longestCall})
	}
	if e.denied != 0 && now >= e.denied+grace && !l.health.deniesAll() {
		return Finding{}
	}
	return Finding{Account: e.account}
}

// restore makes a key known if the store had it. It is then due for a refresh.
func (l *lookup) restore(key Key, place hash, now time.Duration) (*entry, bool) {
	if l.saved.loaded.size.Load() == 0 {
		return nil, false
	}
	who := key.spelling()
	c, ok := l.saved.loaded.get(who.place(), now)
	if !ok {
		return nil, false
	}
	at := l.clockOf(c.at)
	e := &entry{key: who.id, account: c.account, confirmed: at}
	l.known.putIfLater(place, e, now, at+l.memory())
	return e, true
}

func (k Key) spelling() spelling { return spelling{k.Hint.ID(k.Text), k.Bearer} }

// retryAfter is when a known key is asked about again, unless an account is given for it.
func (l *lookup) retryAfter() time.Duration { return min(l.endpoint.Load().ttl, shortMemory) }

func (l *lookup) findNew(ctx context.Context, key Key, place hash, now time.Duration) Finding {
	if _, stranger := l.strangers.get(place, now); stranger || len(key.Text) > maxKey || strings.ContainsFunc(key.Text, unicode.IsControl) {
		return Finding{}
	}
	if l.missedTooOften(key.From, now) {
		return Finding{}
	}
	down := l.Failure() != nil
	var f *flight
	if l.health.mayAsk(now, false) {
		f = l.fly(&flight{key: key, place: place, lane: &l.first, giveUp: now + longestWait})
	}
	if f != nil && !down && await(ctx, f.done, f.giveUp-now) {
		return f.found
	}
	// One that never had its turn is a stranger, or a flood would earn each of its keys a quota.
	return Finding{Unverified: down || l.Failure() != nil || f != nil && f.asked.Load()}
}

// fly starts f, and returns the key's flight, which may be an earlier one. It is nil if too many are waiting.
func (l *lookup) fly(f *flight) *flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	if earlier := l.flights[f.place]; earlier != nil {
		return earlier
	}
	if e, ok := l.known.get(f.place, l.now()); ok && f.old == nil { // a flight has landed since the request looked
		f.done, f.found = make(chan struct{}), Finding{Account: e.account}
		close(f.done)
		return f
	}
	if f.lane.queued == maxQueued {
		return nil
	}
	f.key.Text, f.done = strings.Clone(f.key.Text), make(chan struct{})
	l.flights[f.place] = f
	f.lane.queued++
	go l.run(f)
	return f
}

func (l *lookup) run(f *flight) {
	turn, cancel := context.WithTimeout(l.ctx, f.giveUp-l.now())
	defer cancel()
	select {
	case f.lane.slots <- struct{}{}:
		if f.old != nil || !l.missedTooOften(f.key.From, l.now()) { // its address may have run out while it waited
			f.asked.Store(true)
			f.found = l.ask(f)
		}
		<-f.lane.slots
	case <-turn.Done():
		f.found.Unverified = l.Failure() != nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.flights, f.place)
	f.lane.queued--
	close(f.done)
}

// ask calls the application, and remembers what it says.
func (l *lookup) ask(f *flight) Finding {
	to, began := l.endpoint.Load(), l.now()
	slow := time.AfterFunc(longestWait, func() { l.health.silent(began, errSlow) })
	target, header := to.request(f.key)
	status, body, err := l.get(l.direct, target, header)
	slow.Stop()

	var a Account
	switch {
	case err != nil:
		l.health.silent(began, err)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		return l.deny(f, to.ttl)
	case status != http.StatusOK:
		err = fmt.Errorf("it answered %d", status)
	case !json.Valid(body):
		err = errShape
	default:
		if err = a.UnmarshalJSON(body); err == nil {
			return l.confirm(f, &a, to.ttl)
		}
	}
	l.failures.Add(1)
	if status != 0 {
		l.health.garbled(err, f.old != nil || l.known.size.Load() == 0)
	}
	if l.ctx.Err() == nil {
		l.warn("an account lookup failed", "error", err)
	}
	if l.Failure() == nil {
		l.miss(f)
	}
	return Finding{Unverified: true}
}

func (l *lookup) confirm(f *flight, a *Account, ttl time.Duration) Finding {
	k, _ := l.Meet(a) // it has been checked
	now := l.now()
	key := f.key.spelling()
	e := &entry{key: key.id, account: k, confirmed: now}
	e.due.Store(int64(now + ttl))
	save := l.saved.note
	if old := f.old; old != nil && old.denied == 0 && old.account.is(a) && now < old.confirmed+staleAfter {
		save = l.saved.renew
	}
	for _, who := range []spelling{key, {id: k.Caller}} {
		l.own(who.id, k)
		save(who, k)
	}
	l.known.put(f.place, e, now, now+l.memory())
	l.health.confirmed(k.Caller)
	return Finding{Account: k}
}

func (l *lookup) deny(f *flight, ttl time.Duration) Finding {
	now := l.now()
	if f.old != nil && f.old.denied == 0 {
		e := &entry{key: f.old.key, account: f.old.account, confirmed: f.old.confirmed, denied: max(now, 1)}
		e.due.Store(int64(now + l.retryAfter()))
		l.known.put(f.place, e, now, e.confirmed+l.memory())
		l.saved.note(f.key.spelling(), nil)
		l.health.turned(e.account.Caller, max(2*ttl, time.Minute))
	}
	l.health.answered()
	if l.health.deniesAll() {
		return Finding{Unverified: true}
	}
	if f.old == nil {
		l.strangers.put(f.place, struct{}{}, now, now+shortMemory)
		l.miss(f)
	}
	return Finding{}
}

func (l *lookup) missedTooOften(from caller.ID, now time.Duration) bool {
	misses, ok := l.misses.get(hashOfID(from), now)
	return ok && misses.Load() >= maxMisses
}

// miss counts a lookup that found nothing against an address, for a minute from its first.
func (l *lookup) miss(f *flight) {
	from := f.key.From
	if from == (caller.ID{}) || f.old != nil {
		return
	}
	place, now := hashOfID(from), l.now()
	misses, ok := l.misses.get(place, now)
	if !ok {
		misses = new(atomic.Int64)
		l.misses.put(place, misses, now, now+time.Minute)
	}
	if misses.Add(1) == maxMisses {
		l.warn("an address sends many keys that have no account; for up to a minute its new keys are counted by address without asking", "address", from.String())
	}
}

// request puts the key where the client sent it.
func (e *endpoint) request(key Key) (*url.URL, http.Header) {
	target, header, text := *e.url, http.Header{}, key.Text
	if key.Bearer {
		text = "Bearer " + text
	}
	switch e.place.Source {
	case rules.FromQuery:
		query := target.Query()
		query.Set(e.place.Name, text)
		target.RawQuery = query.Encode()
	case rules.FromCookie:
		header.Set("Cookie", e.place.Name+"="+url.PathEscape(text))
	default:
		header.Set(e.place.Name, text)
	}
	if e.secret != "" {
		header.Set("Cupo-Secret", e.secret)
	}
	return &target, header
}
