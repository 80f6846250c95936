package replay

import (
	"iter"
	"slices"
)

// inTimeOrder sorts requests, keeping the file's order among equal times.
// Servers log a request when it ends, so real logs are not sorted.
func inTimeOrder(requests []*request) iter.Seq[*request] {
	slices.SortStableFunc(requests, func(a, b *request) int { return a.time.Compare(b.time) })
	return slices.Values(requests)
}
