//go:build !amd64 || race

package memstore

import "sync/atomic"

// publish stores a word after all earlier writes.
func publish(at *int64, word int64) { atomic.StoreInt64(at, word) }
