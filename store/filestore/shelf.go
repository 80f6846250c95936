package filestore

import (
	"context"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/cupo/cupo/store"
)

var shelvesBucket = []byte("shelves")

// A shelf writes each change to the file before its copy in memory.
type shelf struct {
	store.Shelf
	name  string
	store *Store
}

// Shelf implements [store.Store].
func (s *Store) Shelf(name string) store.Shelf { return shelf{s.memory.Shelf(name), name, s} }

func (sh shelf) Apply(ctx context.Context, change store.Change) error {
	sh.store.mu.Lock()
	defer sh.store.mu.Unlock()
	err := sh.store.saver.file.db.Update(func(tx *bbolt.Tx) error {
		shelves, err := tx.CreateBucketIfNotExists(shelvesBucket)
		if err != nil {
			return err
		}
		records, err := shelves.CreateBucketIfNotExists([]byte(sh.name))
		if err != nil {
			return err
		}
		key := []byte(change.Key)
		switch was, _ := unseal(records.Get(key)); {
		case change.Was != "" && change.Was != string(was):
			return nil
		case change.Value == "":
			return records.Delete(key)
		default:
			return records.Put(key, seal([]byte(change.Value)))
		}
	})
	if err != nil {
		return fmt.Errorf("state file %s: %w", sh.store.path, err)
	}
	return sh.Shelf.Apply(ctx, change)
}

func readShelves(tx *bbolt.Tx, into store.Store) error {
	shelves := tx.Bucket(shelvesBucket)
	if shelves == nil {
		return nil
	}
	return shelves.ForEachBucket(func(name []byte) error {
		return shelves.Bucket(name).ForEach(func(key, sealed []byte) error {
			value, ok := unseal(sealed)
			if !ok {
				return fmt.Errorf("%w (a record fails its checksum)", ErrDamaged)
			}
			return into.Shelf(string(name)).Apply(context.Background(), store.Change{Key: string(key), Value: string(value)})
		})
	})
}
