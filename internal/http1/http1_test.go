package http1

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// heads says of each whether it is ordinary. "\n" stands for CRLF.
var heads = map[string]bool{
	"GET /a%20b?c=%zz HTTP/1.1\nhost: h\nCookie: a=1;b\nCookie: c\nConnection: Keep-Alive\n\n": true,
	"POST / HTTP/1.1\nHost: h\nContent-Length: 05\nA:\nConnection: close\n\n":                  true,
	"GET / HTTP/1.0\nHost: h\n\n":                                      false,
	"GET /%zz HTTP/1.1\nHost: h\n\n":                                   false,
	"GET / HTTP/1.1\nHost: h\nA: 1\n folded\n\n":                       false,
	"GET / HTTP/1.1\nHost: h\nA B: 1\n\n":                              false,
	"GET / HTTP/1.1\nHost: h\nConnection: A\n\n":                       false,
	"POST / HTTP/1.1\nHost: h\nTransfer-Encoding: identity\n\n":        false,
	"HTTP/1.1 200 OK\nContent-Length: 1\nSet-Cookie: a\nServer: s\n\n": true,
	"HTTP/1.1 404 \nContent-Length: 0\nConnection: close\n\n":          true,
	"HTTP/1.1 200 OK\nContent-Length: 1\nServer: a\nServer: b\n\n":     false,
	"HTTP/1.1 200 OK\nContent-Length : 1\n\n":                          false,
	"HTTP/1.1 103 Hints\nContent-Length: 0\n\n":                        false,
	"HTTP/1.1 200 OK\n\n":                                              false,
}

func crlf(text string) []byte { return []byte(strings.ReplaceAll(text, "\n", "\r\n")) }

func TestWhatIsOrdinary(t *testing.T) {
	for head, want := range heads {
		if got := new(Request).Parse(crlf(head)) || new(Response).Parse(crlf(head)); got != want {
			t.Errorf("%q: got %v, want %v", head, got, want)
		}
	}
}

func FuzzOrdinaryHeadsReadAsInNetHTTP(f *testing.F) {
	for head := range heads {
		f.Add(crlf(head))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			request   Request
			response  Response
			head      = Head(data)
			original  = string(head)
			in        = bufio.NewReader(strings.NewReader(original))
			got, want string
		)
		if request.Parse(head) {
			r, err := http.ReadRequest(in)
			if err != nil {
				t.Fatal(err)
			}
			got = fmt.Sprintln(request.Method, request.Target, request.Host, request.Length, request.Close, asMap(&request.Header))
			want = fmt.Sprintln(r.Method, r.URL.RequestURI(), r.Host, r.ContentLength, r.Close, r.Header)
		} else if response.Parse(head) {
			r, err := http.ReadResponse(in, &http.Request{Method: "HEAD"})
			if err != nil {
				t.Fatal(err)
			}
			response.Header.Delete("Connection")
			r.Header.Del("Connection")
			got = fmt.Sprintln(response.Status, response.Length, response.Close, asMap(&response.Header))
			want = fmt.Sprintln(r.StatusCode, r.ContentLength, r.Close, r.Header)
		}
		if got != want || in.Buffered() > 0 || !bytes.Equal(head, []byte(original)) {
			t.Errorf("%q, now %q, with %d bytes left:\ngot  %swant %s", original, head, in.Buffered(), got, want)
		}
	})
}

func asMap(h *Header) http.Header {
	all := http.Header{}
	for name := range h.All() {
		all[name] = h.Values(name)
	}
	return all
}

func TestNoTextPassesForAnotherLine(t *testing.T) {
	var h Header
	h.Add("A", "1")
	h.Add("B", "2\r\nC: 3")
	h.Add("D\r\nE", "4")
	h.Set("A", "5")
	if got, want := string(h.Append(nil)), "B: 2  C: 3\r\nA: 5\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
