// Package meter holds the counting algorithms, as pure integer functions.
//
// A [Rule] says how a counter counts and a [State] is all that it remembers.
// Every use starts with [Rule.At], which brings a state up to the present.
// Instants are microseconds of Unix time and must not run backwards for a state.
package meter

import "time"

const (
	// MaxQuota bounds quotas, bursts and costs.
	MaxQuota = 1 << 50
	// maxCount is where a count stops once it has been charged past its quota.
	// Like Forever, it leaves room for exact sums in Lua's 53-bit numbers.
	maxCount = 1 << 51
	// Forever is the latest instant, in the year 2219.
	Forever = 7 << 50
	// Second is one second in the package's unit of time.
	Second = 1_000_000
)

// An Algorithm is a way of counting.
type Algorithm uint8

// The algorithms. Stores save these numbers.
const (
	Fixed Algorithm = iota
	Anchored
	Sliding
	Bucket
	Concurrent
)

func (a Algorithm) String() string {
	if a > Concurrent {
		return "unknown"
	}
	return [...]string{"fixed", "anchored", "sliding", "bucket", "concurrent"}[a]
}

// A Rule is the part of a limit that all callers share.
type Rule struct {
	Algorithm Algorithm
	// Calendar, unless zero, makes Fixed windows follow the calendar in Zone.
	Calendar Calendar
	Zone     *time.Location
	// Window is the length of any other window.
	Window int64
}
