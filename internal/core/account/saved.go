package account

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/policy"
)

// What a lookup has said is saved in the store, so that a restart or another node
// has it while the lookup is down. A page is a JSON object of records, by the ID of
// a key or of an account. No request reads or writes it: made-up keys cost the store nothing.
const (
	savedTable = "known-keys"
	// pageRecords leaves room for maxKnown keys, each with an account of its own.
	pageRecords = 320
	maxRecord   = 4 << 10
	pagesAtOnce = 128

	saveEvery = 3 * time.Second
	// reloadEvery is how often a node whose lookup has failed reads what the others have saved.
	reloadEvery = time.Minute
	// storeWait is for how long a start or a stop waits for the store.
	storeWait = 5 * time.Second

	bearerMark = " bearer"
)

// A record is an account as the lookup gave it at some time.
type record struct {
	// Account is empty in a record that removes another.
	Account json.RawMessage `json:"account"`
	At      time.Time       `json:"at"`
}

type page map[string]record

// A spelling is a key as a lookup is asked about it, or an account.
type spelling struct {
	id     caller.ID
	bearer bool
}

func (s spelling) String() string {
	if s.bearer {
		return s.id.String() + bearerMark
	}
	return s.id.String()
}

func (s spelling) place() hash { return hashOfID(s.id).spelled(s.bearer) }

// A change is a record that has yet to be written.
type change struct {
	account *Known // nil to remove the record
	at      time.Time
	// renews says that it only makes a record younger, and adds none.
	renews bool
}

func (c change) record() record {
	k := c.account
	if k == nil {
		return record{At: c.at}
	}
	text, _ := json.Marshal(struct { // a checked account has nothing that JSON lacks
		ID     string        `json:"id"`
		Name   string        `json:"name,omitempty"`
		Plan   string        `json:"plan,omitempty"`
		Quotas policy.Quotas `json:"quotas,omitempty"`
		Since  string        `json:"since,omitempty"`
	}{k.ID, k.Name, k.Plan, k.Quotas, formatSince(k.Since)})
	return record{text, c.at}
}

// A saver keeps a lookup's answers in the store. It does nothing if there is no archive.
type saver struct {
	*lookup
	// loaded has the keys that were read from the store.
	loaded table[change]

	// busy is held while pages are saved, reloaded or erased, so that nothing brings back what has been erased.
	busy sync.Mutex
	// seen has the indexes as they were when their pages were last loaded.
	seen [groups][]byte

	queue             sync.Mutex
	changes, renewals map[spelling]change
	lost              map[spelling]bool
}

// start reads what is saved, and from then on saves changes until the directory closes.
func (s *saver) start(l *lookup) {
	s.lookup, s.loaded.most, s.changes = l, maxKnown, map[spelling]change{}
	s.renewals, s.lost = map[spelling]change{}, map[spelling]bool{}
	if s.archive == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, storeWait)
	defer cancel()
	s.report(s.loadChanged(ctx))
	s.working.Go(s.run)
}

func (s *saver) run() {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	var nextLoad time.Duration
	for nextSweep := s.now() + renewEvery; s.ctx.Err() == nil; {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
			continue
		}
		s.report(s.save(s.ctx))
		if s.now() >= nextSweep {
			nextSweep = s.now() + renewEvery
			s.releaseRenewals()
			s.report(s.save(s.ctx))
			s.report(s.sweep(s.ctx))
		}
		if s.Failure() != nil && s.now() >= nextLoad {
			nextLoad = s.now() + reloadEvery
			s.report(s.loadChanged(s.ctx))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeWait)
	defer cancel()
	s.report(s.save(ctx))
}

// note has a record written soon or, if k is nil, removed.
func (s *saver) note(who spelling, k *Known) {
	s.queue.Lock()
	defer s.queue.Unlock()
	delete(s.renewals, who)
	delete(s.lost, who)
	if s.archive != nil {
		hold(s.changes, who, change{account: k, at: time.Now()})
	}
}

// hold puts c in a queue, if that has room.
func hold(queue map[spelling]change, who spelling, c change) {
	if _, replaces := queue[who]; replaces || len(queue) < 2*maxKnown {
		queue[who] = c
	}
}

// ready returns the changes that may be written, by page. A removal
// waits until it is clear that the key is at fault, and not the lookup.
func (s *saver) ready() map[string]map[spelling]change {
	s.queue.Lock()
	defer s.queue.Unlock()
	pages := map[string]map[spelling]change{}
	for who, c := range s.changes {
		if c.account == nil && (time.Since(c.at) < grace || s.health.deniesAll()) {
			continue
		}
		name := pageOf(who.id)
		if pages[name] == nil {
			pages[name] = map[spelling]change{}
		}
		pages[name][who] = c
	}
	return pages
}

// save writes the changes. If the store does not take them all, they stay for the next time.
func (s *saver) save(ctx context.Context) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	ready := s.ready()
	if len(ready) == 0 {
		return nil
	}
	oldest := time.Now().Add(-s.memory())
	err := s.rewrite(ctx, slices.Collect(maps.Keys(ready)), func(name string, p page) { s.noteLost(p.apply(ready[name], oldest)) })
	if err != nil {
		return err
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	for _, changes := range ready {
		for who, c := range changes {
			if s.changes[who] == c {
				delete(s.changes, who)
			}
		}
	}
	return nil
}

// sweep drops the records that are too old.
func (s *saver) sweep(ctx context.Context) error {
	oldest := time.Now().Add(-s.memory())
	names, err := s.pagesBefore(ctx, oldest)
	if err != nil {
		return err
	}
	return s.rewrite(ctx, names, func(_ string, p page) { p.apply(nil, oldest) })
}

// apply makes some changes, and drops the records from before oldest. It returns the renewals that found no record.
func (p page) apply(changes map[spelling]change, oldest time.Time) (lost []spelling) {
	for who, c := range changes {
		name := who.String()
		switch old, exists := p[name]; {
		case c.renews && !exists:
			lost = append(lost, who)
		// A record from a node whose clock is ahead must not hold out against all that is learned later.
		case !c.at.Before(old.At), old.At.After(time.Now()):
			p[name] = c.record()
		}
	}
	maps.DeleteFunc(p, func(_ string, r record) bool {
		return len(r.Account) == 0 || len(r.Account) > maxRecord || r.At.Before(oldest)
	})
	if len(p) > pageRecords {
		newestFirst := slices.SortedFunc(maps.Keys(p), func(a, b string) int { return cmp.Or(p[b].At.Compare(p[a].At), cmp.Compare(a, b)) })
		for _, name := range newestFirst[pageRecords:] {
			delete(p, name)
		}
	}
	return lost
}

// load learns what any node has saved in some pages.
func (s *saver) load(ctx context.Context, all []string) error {
	for names := range slices.Chunk(all, pagesAtOnce) {
		pages, err := s.read(ctx, names)
		if err != nil {
			return err
		}
		for _, data := range pages {
			for name, r := range decode[page](data) {
				s.learn(name, r)
			}
		}
	}
	return nil
}

func (s *saver) learn(name string, r record) {
	name, bearer := strings.CutSuffix(name, bearerMark)
	ref, err := caller.ParseRef(name)
	now, at := s.now(), s.clockOf(r.At)
	var a Account
	if err != nil || a.UnmarshalJSON(r.Account) != nil || at+s.memory() <= now {
		return
	}
	place := hashOf(caller.HintOf(a.ID))
	k, met := s.accounts.get(place, now)
	if !met || !k.is(&a) {
		k = newKnown(&a)
	}
	if !met {
		s.accounts.put(place, k, now, at+longestMemory)
		s.checkTerms(k)
	}
	s.owners.putIfLater(hashOfID(ref.Key), k, now, at+ownerMemory)
	if ref.Key != k.Caller {
		s.loaded.put(spelling{ref.Key, bearer}.place(), change{account: k, at: r.At}, now, at+s.memory())
	}
}

// Recall brings what [Directory.Owner] knows of some keys and accounts up to date with what
// other nodes have saved. While the store cannot be read, this node's own knowledge serves.
func (d *Directory) Recall(ctx context.Context, source Source, ids ...caller.ID) {
	l, ok := source.(*lookup)
	if !ok || d.archive == nil {
		return
	}
	var names []string
	for _, id := range ids {
		if id.IsHash() {
			names = append(names, pageOf(id))
		}
	}
	slices.Sort(names)
	_ = l.saved.load(ctx, slices.Compact(names))
}

// clockOf puts a time on the directory's clock. One from a node whose clock is ahead counts as now.
func (d *Directory) clockOf(t time.Time) time.Duration { return d.now() - max(time.Since(t), 0) }

func (d *Directory) report(err error) {
	if err != nil {
		d.warn("the store cannot keep what the account source has said, so a restart while the source is down would lose plans", "error", err)
	}
}
