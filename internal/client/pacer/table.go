package pacer

// generation bounds a table: it holds at most twice as many idle entries.
const generation = 12_000

// A table is a map that forgets the idle entries that have gone longest unused.
type table[K comparable, V interface{ busy() bool }] struct{ young, old map[K]V }

func (t *table[K, V]) get(key K, create func() V) V {
	value, ok := t.young[key]
	if ok {
		return value
	}
	if value, ok = t.old[key]; !ok {
		value = create()
	}
	if t.young == nil || len(t.young) >= generation {
		for k, v := range t.old {
			if v.busy() {
				t.young[k] = v
			}
		}
		t.young, t.old = map[K]V{}, t.young
	}
	t.young[key] = value
	return value
}

// all yields each entry once.
func (t *table[K, V]) all(yield func(K, V) bool) {
	for k, v := range t.young {
		if !yield(k, v) {
			return
		}
	}
	for k, v := range t.old {
		if _, seen := t.young[k]; !seen && !yield(k, v) {
			return
		}
	}
}
