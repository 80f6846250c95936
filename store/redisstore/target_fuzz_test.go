package redisstore

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// FuzzURL types any punctuation into a password, unescaped. No error may then show the rest of it.
func FuzzURL(f *testing.F) {
	for _, text := range []string{"", "@", "/", "?", "#", "%", ":", "1/", "1?", "@h/"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		const secret = "s3cret"
		if strings.Contains(typed, secret) || strings.Contains(typed, "=") { // a parameter can make it an address
			return
		}
		target, err := parseTarget("redis://user:"+typed+secret+"@host:6379", time.Second)
		if err == nil {
			err = target.explain(errors.New("no answer"))
		}
		if strings.Contains(err.Error(), secret) {
			t.Errorf("the error has the password: %v", err)
		}
	})
}
