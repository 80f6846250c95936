package caller

import (
	"strings"
	"testing"
)

// FuzzNames checks that a caller has one spelling, under which its override is
// stored and read again, and that no error repeats what may be a key.
func FuzzNames(f *testing.F) {
	for _, text := range []string{"global", "account:a b", "SHA256:" + strings.Repeat("aB", 20), "::ffff:10.0.0.1/104", "64:ff9b::1.2.3.4", "fe80::1%eth0", "10.1.2.3/8", "s3cret", "account: s3cret"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseName(text)
		if err != nil {
			if strings.Contains(err.Error(), "s3cret") {
				t.Errorf("the error repeats the text: %v", err)
			}
		} else if again, err := ParseName(ref.String()); again != ref {
			t.Errorf("%q is %v, which reads back as %v: %v", text, ref, again, err)
		}
	})
}
