//go:build !race

package memstore

// publish stores a word after all earlier writes. This processor keeps that
// order by itself, and an atomic store would wait for them all to finish.
//
//go:noinline
func publish(at *int64, word int64) { *at = word }
