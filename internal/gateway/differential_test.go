package gateway_test

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A script is an API that gives one answer to everything, closes, and notes what it saw.
type script struct {
	url string

	mu     sync.Mutex
	answer string
	saw    []string
	// sorted says that the last request's headers were in net/http's order.
	sorted bool
}

func newScript(t *testing.T) *script {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	s := &script{url: "http://" + ln.Addr().String()}
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

func (s *script) serve(conn net.Conn) {
	defer conn.Close()
	var raw bytes.Buffer
	r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &raw)))
	if err != nil {
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	head, _, _ := strings.Cut(raw.String(), "\r\n\r\n")
	s.sorted = strings.Index(head, "Zebra:") > strings.Index(head, "X-Forwarded-Proto:")
	lines := strings.Split(head, "\r\n")
	slices.SortStableFunc(lines[1:], func(a, b string) int { return strings.Compare(nameOf(a), nameOf(b)) })
	for i := 1; i < len(lines); i++ {
		lines[i] = nameOf(lines[i]) + lines[i][len(nameOf(lines[i])):]
	}
	s.saw = append(s.saw, fmt.Sprintf("%q %q", lines, body))
	_, _ = io.WriteString(conn, s.answer)
}

func nameOf(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return strings.ToLower(name)
}

// A twin is the same gateway on each path.
type twin struct {
	api        *script
	fast, slow *rig
}

func newTwin(t *testing.T, options ...option) twin {
	api := newScript(t)
	return twin{api, fastPath.start(t, api.url, options...), slowPath.start(t, api.url, options...)}
}

// see returns what the client and the API see of one request. Only a request
// that may be unfinished is followed by a half-close, which counts as leaving.
func (w twin) see(g *rig, request, answer string, unfinished bool) string {
	w.api.mu.Lock()
	w.api.answer, w.api.saw = answer, nil
	w.api.mu.Unlock()
	conn := must(net.Dial("tcp", g.addr)).(*net.TCPConn)
	defer conn.Close()
	_ = conn.SetLinger(0) // or thousands of runs use up the ports
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, request)
	if unfinished {
		_ = conn.CloseWrite()
	}
	method, _, _ := strings.Cut(request, " ")
	client := readAnswers(bufio.NewReader(conn), method)
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	// A GET is sent again if its pooled connection was closing.
	return fmt.Sprintf("client: %s\nAPI: %s", client, slices.Compact(w.api.saw))
}

// readAnswers describes the answers up to the final one, but for what may
// rightly differ: the time, the framing, and how much of a cut answer arrives.
func readAnswers(in *bufio.Reader, method string) (text string) {
	for {
		res, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			return "cut"
		}
		// net/http ends its own refusals by closing, which is a reset if it left something unread.
		body, err := io.ReadAll(res.Body)
		if untilClose := res.ContentLength < 0 && res.TransferEncoding == nil; err != nil && !untilClose {
			return "cut"
		}
		if date := res.Header["Date"]; len(date) == 1 && strings.HasSuffix(date[0], "GMT") {
			date[0] = "now"
		}
		if res.Header.Get("Content-Length") == fmt.Sprint(len(body)) || res.StatusCode == http.StatusTooManyRequests {
			res.Header.Del("Content-Length")
		}
		text += fmt.Sprintf("%d %q %q %q; ", res.StatusCode, res.Header, body, res.Trailer)
		if res.StatusCode >= http.StatusOK {
			return text
		}
	}
}

func (w twin) compare(t *testing.T, request, answer string) {
	t.Helper()
	in := bufio.NewReader(strings.NewReader(request))
	r, err := http.ReadRequest(in)
	if err == nil {
		if _, err := io.ReadAll(r.Body); err != nil {
			return // whether the API hears of a broken body is a race on either path
		}
		if in.Buffered() > 0 {
			request = request[:len(request)-in.Buffered()] // the rest would race with the next comparison
		}
	}
	slow, fast := w.see(w.slow, request, answer, err != nil), w.see(w.fast, request, answer, err != nil)
	if slow != fast {
		t.Fatalf("request %q\nanswer %q\n\nnet/http:\n%s\n\nfast path:\n%s", request, answer, slow, fast)
	}
}

func once(t testing.TB) {
	if suitePath == slowPath {
		t.Skip("it has run, over both paths")
	}
}

func TestPathsAgree(t *testing.T) {
	once(t)
	for seed, options := range [][]option{nil, {trustLoopback, clientIPHeader}} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			twin, random := newTwin(t, options...), rand.New(rand.NewPCG(uint64(seed), 0))
			for range *comparisons {
				twin.compare(t, writer{random, 12}.request(), writer{random, 5}.answer())
			}
		})
	}
}

// The comparison is worth nothing unless the twins do take different paths.
func TestTwinsTakeDifferentPaths(t *testing.T) {
	once(t)
	if runtime.GOOS == "windows" {
		t.Skip("it has no fast path")
	}
	twin := newTwin(t)
	sorted := func(g *rig, more string) bool {
		twin.see(g, "GET / HTTP/1.1\r\nHost: h\r\nZebra: 1\r\n"+more+"\r\n", "HTTP/1.1 204 None\r\nConnection: close\r\n\r\n", false)
		twin.api.mu.Lock()
		defer twin.api.mu.Unlock()
		return twin.api.sorted
	}
	same(t, "net/http served an ordinary request", sorted(twin.fast, ""), false)
	same(t, "net/http served an odd one", sorted(twin.fast, "TE: trailers\r\n"), true)
	same(t, "net/http served the other twin's", sorted(twin.slow, ""), true)
}

func FuzzPathsAgree(f *testing.F) {
	once(f)
	w := writer{rand.New(rand.NewPCG(2, 0)), 12}
	for range 30 {
		f.Add(w.request(), w.answer())
	}
	f.Fuzz(func(t *testing.T, request, answer string) {
		// net/http panics on a status under 100, and tunnels and HTTP/2 have no end to compare.
		if lower := strings.ToLower(request); lowStatus.MatchString(answer) || strings.Contains(lower, "websocket") || strings.HasPrefix(lower, "pri ") {
			t.Skip()
		}
		newTwin(t).compare(t, request, answer)
	})
}

var (
	lowStatus   = regexp.MustCompile(`HTTP/\d\.\d +[0+-]`)
	comparisons = flag.Int("comparisons", 750, "messages to send through both paths, for each seed")
)
