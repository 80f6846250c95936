package redisstore

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/cupo/cupo/store"
	"github.com/cupo/cupo/store/memstore"
)

// pollEvery is how often a shelf asks whether it has changed. Unlike a
// subscription, asking cannot miss a change across a failover.
const pollEvery = 400 * time.Millisecond

const tokenField = ""

// A shelf is a hash in Redis, and this node's copy of it. The copy stands while Redis fails.
type shelf struct {
	memstore.Shelf
	store *Store
	key   string
	start sync.Once

	mu    sync.Mutex // keeps an old reading from undoing a change
	token string     // of the copy
}

// Shelf implements [store.Store].
func (s *Store) Shelf(name string) store.Shelf {
	s.mu.Lock()
	if s.shelves[name] == nil {
		s.shelves[name] = &shelf{store: s, key: keyPrefix + "shelf:" + name}
	}
	sh := s.shelves[name]
	s.mu.Unlock()
	sh.start.Do(func() {
		sh.refresh()
		s.spawn(func() {
			for s.pause(pollEvery) {
				sh.refresh()
			}
		})
	})
	return sh
}

// refresh leaves a failure to the next turn, and its reporting to the decisions.
func (sh *shelf) refresh() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	client, ctx := *sh.store.client.Load(), context.Background()
	token, err := client.Do(ctx, client.B().Hget().Key(sh.key).Field(tokenField).Build()).ToString()
	if err != nil && !rueidis.IsRedisNil(err) || token == sh.token {
		return
	}
	if records, err := client.Do(ctx, client.B().Hgetall().Key(sh.key).Build()).AsStrMap(); err == nil {
		sh.token = records[tokenField]
		delete(records, tokenField)
		sh.Replace(records)
	}
}

// changeScript returns the token that it replaced, or nil for a void change.
var changeScript = rueidis.NewLuaScriptNoSha(`
local shelf, key, value, was, token = KEYS[1], unpack(ARGV)
if was ~= '' and was ~= redis.call('HGET', shelf, key) then return false end
local old = redis.call('HGET', shelf, '') or ''
redis.call('HSET', shelf, '', token)
if value == '' then redis.call('HDEL', shelf, key) else redis.call('HSET', shelf, key, value) end
return old`)

func (sh *shelf) Apply(ctx context.Context, change store.Change) error {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	client, token := sh.store.client.Load(), rand.Text()
	// Like a decision, it is not cut short: the copy must learn what Redis did.
	ctx = context.WithoutCancel(ctx)
	old, err := changeScript.Exec(ctx, *client, []string{sh.key}, []string{change.Key, change.Value, change.Was, token}).ToString()
	if rueidis.IsRedisNil(err) {
		return nil
	} else if err != nil {
		return sh.store.trip(client, err, store.Caller{})
	}
	if old == sh.token { // else another node has made a change that the copy lacks
		sh.token = token
	}
	return sh.Shelf.Apply(ctx, store.Change{Key: change.Key, Value: change.Value})
}
