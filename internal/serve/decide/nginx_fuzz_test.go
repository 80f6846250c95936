package decide

import (
	"encoding/base64"
	"net/http"
	"reflect"
	"testing"
)

// FuzzPackedRefusal checks that no header unpacks to an answer other than a refusal or
// one of usage_path's, and that what unpacks is packed the same again.
func FuzzPackedRefusal(f *testing.F) {
	for _, text := range []string{"429\nRetry-After:5\nA:b:c\n\n{}\n\n", "204\n\n", "200\n\n", "302\nLocation:/\n\n", "+429\n:\n\n"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		reply, ok := unpack(base64.RawURLEncoding.EncodeToString(text))
		if !ok {
			return
		}
		if reply.Status < 400 && reply.Status != http.StatusOK && reply.Status != http.StatusNoContent || reply.Status > 599 {
			t.Errorf("unpacked %+v", reply)
		}
		if again, ok := unpack(pack(reply)); !ok || !reflect.DeepEqual(again, reply) {
			t.Errorf("%+v reads back as %+v", reply, again)
		}
	})
}
