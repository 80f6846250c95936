package engine

import (
	"testing"
)

// FuzzStoredOverride reads any record, and lets its parts expire as a node does.
// Each rewriting must read back the same, and must leave less to expire.
func FuzzStoredOverride(f *testing.F) {
	for _, value := range []string{
		`{"quotas": {"day": 5, "month": "unlimited"}, "plan": "pro", "expires": "2027-03-01T00:00:00+03:00", "note": "a"}`,
		`{"blocked": true, "expires": "2027-03-02T00:00:00Z", "block_expires": "2027-03-01T00:00:00Z", "suspended": {"exempt": true, "expires": "2027-03-02T00:00:00Z"}}`,
		`{"blocked": true, "suspended": {"plan": "pro", "expires": "2027-03-02T00:00:00Z", "suspended": {"blocked": true}}}`, "null", "",
	} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		o, err := decodeOverride(value)
		for err == nil && o != nil {
			written, err := o.encode()
			if err != nil {
				return // RFC 3339 reads some offsets that it does not write
			}
			again, err := decodeOverride(written)
			for a, b := o, again; a != nil || b != nil; a, b = a.Suspended, b.Suspended {
				if a == nil || !samePart(a, b) {
					t.Fatalf("%s reads back as %+v, not %+v: %v", written, b, a, err)
				}
			}
			next := o.nextExpiry()
			if next.IsZero() {
				return
			}
			left := o.at(next)
			if parts(left) >= parts(o) {
				t.Fatalf("%s loses no part at %v", written, next)
			}
			o = left
		}
	})
}

func parts(o *Override) (n int) {
	for ; o != nil; o = o.Suspended {
		n++
	}
	return n
}
