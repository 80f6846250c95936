package cli

import (
	"testing"
	"time"
)

// FuzzTimes checks that a --from or --to which is accepted reaches the server as the
// same second, and that "how long ago" is never in the future.
func FuzzTimes(f *testing.F) {
	for _, text := range []string{"2027-01", "2027-01-31 09:00", "2027-01-31T09:00:00.5-03:00", "36h", "7d", "99999d", "2562047h"} {
		f.Add(text)
	}
	now := time.Date(2027, time.March, 1, 10, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if ago, ok := parseDays(text); ok && ago < 0 {
			t.Errorf("%q is %v ago", text, ago)
		}
		at, ok := parseTime(text, now)
		var sent time.Time
		if err := sent.UnmarshalText([]byte(at.Format(time.RFC3339))); ok && (err != nil || sent.Unix() != at.Unix()) {
			t.Errorf("%q is %v, and reaches the server as %v: %v", text, at, sent, err)
		}
	})
}
