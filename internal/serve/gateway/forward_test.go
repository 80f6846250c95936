package gateway_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cupo/cupo/internal/serve/gateway"
)

func TestRequestAndAnswerPassUnchanged(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, start starter) {
		g := start(api(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			w.Header().Set("Left", "the API's own")
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprintln(w, r.Proto, r.Method, lines(r.Header, "Tag"), r.ContentLength, string(must(io.ReadAll(r.Body))))
		}))
		res := readReply(t, g.open("PATCH", "/", strings.NewReader("hello"), "Tag: a", "Tag: b"))
		same(t, "status", res.StatusCode, 429)
		same(t, "what the API saw", res.body, "HTTP/1.1 PATCH a|b 5 hello\n")
		same(t, "Set-Cookie", lines(res.Header, "Set-Cookie"), "a=1|b=2")
		same(t, "Retry-After", lines(res.Header, "Retry-After"), "7")
		same(t, "the limit's header", lines(res.Header, "Left"), "999999")
	})
}

func TestTargetIsForwardedByteForByte(t *testing.T) {
	upstream, requests := witness(t)
	g := start(t, upstream)
	forwarded := func(target string) string {
		same(t, target, g.dial("GET "+target+" HTTP/1.1\nHost: h\n\n").reply().StatusCode, 200)
		return await(t, requests, target).RequestURI
	}
	for _, target := range []string{
		"/", "//a//b/", "/a/../b/./c", "/a%2Fb%2f%41", "/a;x=1", `/{a}|"b"^%2F`, "/ñandú", "/a!'()*", "//a|b%2F",
		"/?", "/?b=2&a=1;c=%zz&&d=+%20", "/a?b?c",
	} {
		same(t, "target", forwarded(target), target)
	}
	same(t, "absolute form", forwarded("http://api.invalid/a%2Fb?c"), "/a%2Fb?c")
}

func TestTargetThatIsNoPathIsRefused(t *testing.T) {
	upstream, requests := witness(t)
	g := start(t, upstream)
	for _, line := range []string{"GET /closed#x", "GET http:closed", "GET *", "CONNECT " + g.addr} {
		same(t, line, g.dial(line+" HTTP/1.1\nHost: h\n\n").reply().StatusCode, 400)
	}
	same(t, "requests executed", len(requests), 0)
}

func TestNothingIsAdded(t *testing.T) {
	g := start(t, api(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Content-Type"] = nil
		w.Header().Set("Keep-Alive", "timeout=5")
		fmt.Fprint(w, "<html>", slices.Sorted(maps.Keys(r.Header)))
	}))
	conn := g.dial("GET / HTTP/1.1\nHost: h\nConnection: Hop\nHop: 1\nKeep-Alive: 300\n\n")
	same(t, "first status", conn.reply().StatusCode, 103)
	res := conn.reply()
	same(t, "request headers", res.body, "<html>[X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto]")
	same(t, "response headers", fmt.Sprint(slices.Sorted(maps.Keys(res.Header))), "[Content-Length Date Left]")
}

func TestHeadKeepsTheLength(t *testing.T) {
	g := start(t, api(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	same(t, "length", g.open("HEAD", "/", nil).ContentLength, 5)
}

func TestHost(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " ", lines(r.Header, "X-Forwarded-Host"))
	})
	hosts := func(g *rig) string { return g.dial("GET / HTTP/1.1\nHost: public.invalid\n\n").reply().body }

	same(t, "http upstream", hosts(start(t, api(t, echo))), "public.invalid public.invalid")
	named := func(c *gateway.Config) { c.UpstreamHost = "inner.invalid" }
	same(t, "named host", hosts(start(t, api(t, echo), named)), "inner.invalid public.invalid")

	if runtime.GOOS != "linux" {
		t.Skip("trusting the test's certificate needs SSL_CERT_FILE")
	}
	secure := httptest.NewTLSServer(echo)
	defer secure.Close()
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", roots)
	same(t, "https upstream", hosts(start(t, secure.URL)), secure.Listener.Addr().String()+" public.invalid")

	peers := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }))
	defer peers.Close()
	g := start(t, peers.URL)
	first := g.get("/").body
	same(t, "the second request's connection to it", g.get("/").body, first)
}

func TestUpstreamConnectionIsReused(t *testing.T) {
	g := start(t, api(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }))
	first := g.get("/").body
	same(t, "the second request's connection", g.get("/").body, first)
}

func TestHeaderSize(t *testing.T) {
	upstream, requests := witness(t)
	g := start(t, upstream)
	send := func(size int) int {
		return g.dial("GET / HTTP/1.1\nHost: h\nBig: " + strings.Repeat("x", size) + "\n\n").reply().StatusCode
	}
	same(t, "16 kB", send(16<<10), 200)
	same(t, "bytes forwarded", len(await(t, requests, "the request").Header.Get("Big")), 16<<10)
	same(t, "just under 64 KiB", send(64<<10-100), 200)
	same(t, "just over 64 KiB", send(64<<10), 431)
	same(t, "2 MB", send(2<<20), 431)
}

func TestAmbiguousLengthIsRefusedOrOneRequest(t *testing.T) {
	const hidden = "GET /hidden HTTP/1.1\nHost: h\n\n"
	chunked := fmt.Sprintf("%x\n%s\n0\n\n", len(hidden)+strings.Count(hidden, "\n"), hidden)
	for name, framing := range map[string]string{
		"length and chunked": "Content-Length: 4\nTransfer-Encoding: chunked\n\n" + chunked,
		"chunked and length": "Transfer-Encoding: chunked\nContent-Length: 4\n\n" + chunked,
		"two lengths":        "Content-Length: 0\nContent-Length: 33\n\n" + hidden,
		"a list of lengths":  "Content-Length: 0, 33\n\n" + hidden,
		"unknown coding":     "Content-Length: 4\nTransfer-Encoding: xchunked\n\n" + chunked,
		"space before colon": "Content-Length: 4\nTransfer-Encoding : chunked\n\n" + chunked,
	} {
		t.Run(name, func(t *testing.T) {
			upstream, requests := witness(t)
			conn := start(t, upstream).dial("POST / HTTP/1.1\nHost: h\n" + framing + "GET /last HTTP/1.1\nHost: h\nConnection: close\n\n")
			status := conn.reply().StatusCode
			conn.rest()
			if status == http.StatusOK {
				r := await(t, requests, "the request")
				same(t, "body", r.body, strings.ReplaceAll(hidden, "\n", "\r\n"))
			}
			for len(requests) > 0 {
				same(t, "a later request", (<-requests).URL.Path, "/last")
			}
		})
	}
}

func TestMalformedBodyIsTheClientsFault(t *testing.T) {
	upstream, requests := witness(t)
	g := start(t, upstream)
	conn := g.dial("POST /fair HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\nzz\nGET / HTTP/1.1\nHost: h\n\n")
	same(t, "status", conn.reply().StatusCode, 400)
	same(t, "after the answer", conn.rest(), "")
	same(t, "requests executed", len(requests), 0)
	same(t, "log", g.log.String(), "")
	same(t, "the next request, with no refund for this one", g.get("/fair").StatusCode, 429)
}

func TestLargeTrailersAreNamed(t *testing.T) {
	upstream, _ := witness(t)
	g, line := start(t, upstream), "T: "+strings.Repeat("x", 1000)+"\n"
	for _, trailers := range []string{strings.Repeat(line, 9), "T: " + strings.Repeat("x", 9000) + "\n"} {
		same(t, "status", g.dial("POST / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n0\n"+trailers+"\n").reply().StatusCode, 431)
	}
}

func TestExpectContinue(t *testing.T) {
	upstream, requests := witness(t)
	g := start(t, upstream)
	const rest = " HTTP/1.1\nHost: h\nExpect: 100-continue\nContent-Length: 5\n\n"

	same(t, "first answer to a refused request", g.dial("POST /closed"+rest).reply().StatusCode, 429)
	same(t, "requests executed", len(requests), 0)

	conn := g.dial("POST /" + rest)
	res := conn.reply()
	same(t, "first answer to an admitted request", res.StatusCode, 100)
	conn.send("hello")
	for res.StatusCode == http.StatusContinue {
		res = conn.reply()
	}
	same(t, "final status", res.StatusCode, 200)
	same(t, "the limit's header", lines(res.Header, "Left"), "999999")
	same(t, "body", await(t, requests, "the request").body, "hello")

	picky := start(t, api(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	same(t, "first answer when the API refuses", picky.dial("POST /"+rest).reply().StatusCode, 403)
}

func TestParseUpstream(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:3000":    "http://127.0.0.1:3000",
		"HTTPS://api.invalid/":     "https://api.invalid",
		"localhost:3000":           "want a URL",
		"http://:80":               "want a URL",
		"http://me:s3cret@a:port":  "want a URL",
		"http://me:s3cret@a":       "want no user",
		"http://api.invalid/v1":    "want no path",
		"http://api.invalid?a=b&c": "want no path or query",
	} {
		u, err := gateway.ParseUpstream(text)
		if got := fmt.Sprint(u, err); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
