package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/internal/inmem"
	"github.com/cupo/cupo/store"
)

const (
	// pollEvery is how often a node asks whether the records have changed. Unlike
	// a subscription, asking cannot miss a change across a failover.
	pollEvery = 400 * time.Millisecond
	// removalsLast is how long a removal outranks the memory of a node that missed it.
	removalsLast = 7 * 24 * time.Hour
	// maxRepairs keeps a call under the 3,999 arguments that ElastiCache Serverless takes.
	maxRepairs = 300
)

// Besides the records, the hash has a token that every change replaces, and a
// field for each record's version: the instant of its last change or removal. That
// is in the field's name, with an empty value, which release 0.1 takes for no record.
const (
	tokenField    = ""
	versionPrefix = "\x00"
)

func versionField(key string, version int64) string {
	return versionPrefix + strconv.FormatInt(version, 10) + " " + key
}

// records are a hash in Redis, and this node's copy of it. The copy stands while
// Redis fails, and whatever in it is newer than Redis's is put back.
type records struct {
	inmem.Shelf // tells the watchers
	store       *Store
	key         string
	start       sync.Once

	mu    sync.Mutex // keeps an old reading from undoing a change
	token string     // of the copy
	known map[string]record
}

// A record with no value has been removed.
type record struct {
	value   string
	version int64
}

// Shelf implements [store.Store].
func (s *Store) Shelf(name string) store.Shelf {
	s.mu.Lock()
	if s.records[name] == nil {
		s.records[name] = &records{store: s, key: keyPrefix + "shelf:" + name, known: map[string]record{}}
	}
	r := s.records[name]
	s.mu.Unlock()
	r.start.Do(func() {
		r.poll()
		s.spawn(func() {
			for s.pause(pollEvery, nil) {
				r.poll()
			}
		})
	})
	return r
}

// poll leaves a failure to the next turn, and its reporting to the decisions.
func (r *records) poll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	token, err := r.do(func(b rueidis.Builder) rueidis.Completed { return b.Hget().Key(r.key).Field(tokenField).Build() }).ToString()
	if (err == nil || rueidis.IsRedisNil(err)) && token != r.token {
		_ = r.refresh()
	}
}

// refresh merges Redis's records and the copy, and the later version wins.
func (r *records) refresh() error {
	fields, err := r.do(func(b rueidis.Builder) rueidis.Completed { return b.Hgetall().Key(r.key).Build() }).AsStrMap()
	if err != nil {
		return err
	}
	theirs, repairs := parseRecords(fields)
	for key := range r.known {
		if _, kept := theirs[key]; !kept {
			theirs[key] = record{}
		}
	}
	values, now, restored := map[string]string{}, r.store.clock.now(), 0
	for key, their := range theirs {
		best, mine := their, r.known[key]
		if their.version == 0 && their.value != "" || their.version == mine.version && their.value != mine.value {
			best.version = max(now, mine.version+1) // release 0.1 made the change, and gave it no version
		} else if their.version < mine.version {
			best = mine
			restored++
		}
		if best.value == "" && now-best.version > removalsLast.Microseconds() {
			best = record{}
		}
		if best != their {
			repairs = append(repairs, edits(key, their, best))
		}
		if r.known[key], values[key] = best, best.value; best == (record{}) {
			delete(r.known, key)
		}
	}
	r.Replace(values)

	token := fields[tokenField]
	for some := range slices.Chunk(repairs, maxRepairs) {
		next := rand.Text()
		if _, done, err := r.swap(tokenField, token, next, slices.Concat(some...)); !done {
			r.token = next // which no reading matches, so the next poll goes on from here
			return err
		}
		token = next
	}
	if r.token = token; restored > 0 {
		r.store.logger.Warn("Redis had lost overrides, and this node put them back", "records", restored)
	}
	return nil
}

// parseRecords also returns the edits that remove outdated versions.
func parseRecords(fields map[string]string) (all map[string]record, repairs [][]string) {
	all = map[string]record{}
	for field, value := range fields {
		text, isVersion := strings.CutPrefix(field, versionPrefix)
		if !isVersion {
			all[field] = record{value, all[field].version}
			continue
		}
		digits, key, _ := strings.Cut(text, " ")
		version, _ := strconv.ParseInt(digits, 10, 64)
		if other := all[key].version; other != 0 {
			repairs = append(repairs, []string{"remove", versionField(key, min(version, other)), ""})
		}
		all[key] = record{all[key].value, max(version, all[key].version)}
	}
	delete(all, tokenField)
	return all, repairs
}

// edits returns the script's arguments that turn one record into another.
func edits(key string, from, to record) []string {
	all := []string{"remove", versionField(key, from.version), "", "remove", key, ""}
	if to.version != 0 {
		all = append(all, "set", versionField(key, to.version), "")
	}
	if to.value != "" {
		all = append(all, "set", key, to.value)
	}
	return all
}

//go:embed lua/records.lua
var recordsScript string

// swap makes edits if a field holds what is expected, and returns the token that was there.
func (r *records) swap(field, expected, token string, edits []string) (old string, done bool, err error) {
	old, err = r.do(func(b rueidis.Builder) rueidis.Completed {
		return b.Eval().Script(recordsScript).Numkeys(1).Key(r.key).Arg(field, expected, token).Arg(edits...).Build()
	}).ToString()
	if rueidis.IsRedisNil(err) {
		return "", false, nil
	}
	return old, err == nil, err
}

// do is not cut short by a context: the copy must learn what Redis did.
func (r *records) do(command func(rueidis.Builder) rueidis.Completed) (result rueidis.RedisResult) {
	for range maxAttempts {
		l := r.store.link.Load()
		if l == nil {
			return rueidis.NewErrorResult(errors.New("no connection to Redis has been made yet"))
		}
		if result = l.Do(context.Background(), command(l.B())); !wasNotSent(result.Error()) {
			break
		}
	}
	return result
}

// fail starts an outage, so that even an idle node looks for a new primary. On a
// cluster the client does that by itself, and no caller need be affected.
func (r *records) fail(err error) error {
	switch l := r.store.link.Load(); {
	case l == nil:
		return cmp.Or(r.store.totalOutage(), err) // which says why it has not been reached
	case l.primaries == nil:
		return r.store.trip(l, err, store.Caller{})
	default:
		return r.store.target.explain(err)
	}
}

// Apply implements [store.Shelf].
func (r *records) Apply(ctx context.Context, change store.Change) error {
	return r.Update(ctx, change.Key, func(old string) string {
		if change.Was != "" && change.Was != old {
			return old
		}
		return change.Value
	})
}

// Update implements [store.Shelf].
func (r *records) Update(ctx context.Context, key string, change func(old string) string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ctx.Err() == nil {
		old, token := r.known[key], rand.Text()
		next := record{change(old.value), max(r.store.clock.now(), old.version+1)}
		var changes []string
		if next.value != old.value {
			changes = edits(key, old, next)
		}
		replaced, done, err := r.swap(key, old.value, token, changes)
		if err == nil && !done {
			err = r.refresh()
		}
		switch {
		case err != nil:
			return r.fail(err)
		case !done:
			continue
		case changes == nil:
			return nil
		case replaced == r.token: // else another node has made a change that the copy lacks
			r.token = token
		}
		r.known[key] = next
		return r.Shelf.Apply(ctx, store.Change{Key: key, Value: next.value})
	}
	return fmt.Errorf("the record was not changed: %w", ctx.Err())
}
