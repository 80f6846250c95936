package policy

import (
	"iter"
	"strings"
)

// closest returns the known name that name most likely misspells, or "".
// It allows one slip for every three letters, and any change of case.
func closest(name string, known iter.Seq[string]) (best string) {
	name = strings.ToLower(name)
	fewest := min(max(len(name)/3, 1), 3)
	for candidate := range known {
		if max(len(candidate)-len(name), len(name)-len(candidate)) > fewest {
			continue
		}
		n := slips(name, strings.ToLower(candidate))
		if n < fewest || n == fewest && (best == "" || candidate < best) {
			best, fewest = candidate, n
		}
	}
	return best
}

// slips counts the letters to add, drop, change or swap to turn a into b.
func slips(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(last[j], last[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = last[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
