//go:build unix

package cli

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A liveServer is cupo serve with an admin listener, and a policy file that the test edits.
type liveServer struct {
	*testing.T
	path   string
	logs   chan string
	stop   context.CancelFunc
	exited chan struct{}
	stdout strings.Builder

	URL, Listen, Admin string // as the log names them
}

func startLive(t *testing.T, flags ...string) *liveServer {
	useStateFolder(t)
	t.Setenv(tokenVariable, "")
	s := &liveServer{T: t, path: filepath.Join(t.TempDir(), "live.yaml"), logs: make(chan string, 100), exited: make(chan struct{})}
	s.edit("limits: {busy: {quota: 1000000, window: 1h}}")
	logs, stderr := io.Pipe()
	root := rootCommand()
	root.SetOut(&s.stdout)
	root.SetErr(stderr)
	root.SetArgs(append([]string{"serve", s.path, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--log-format=json"}, flags...))
	ctx, stop := context.WithCancel(t.Context())
	s.stop = stop
	go func() {
		defer close(s.exited)
		defer stderr.Close()
		if status := execute(ctx, root); status != 0 {
			t.Errorf("exit status %d", status)
		}
	}()
	t.Cleanup(func() { <-s.exited })
	go func() {
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			s.logs <- lines.Text()
		}
	}()
	_ = json.Unmarshal([]byte(s.await(`"serving"`)), s)
	return s
}

func (s *liveServer) edit(content string) {
	if err := os.WriteFile(s.path, []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
}

// await returns the next line of the log that holds text.
func (s *liveServer) await(text string) string {
	s.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case line := <-s.logs:
			if strings.Contains(line, text) {
				return line
			}
		case <-timeout:
			s.Fatalf("%s was never logged", text)
		}
	}
}

// shows checks that a page of the admin listener holds text.
func (s *liveServer) shows(path, text string) {
	s.Helper()
	token, _ := adminToken(false)
	r, _ := http.NewRequestWithContext(s.Context(), "GET", "http://"+s.Admin+path, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		s.Fatal(err)
	}
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); !strings.Contains(string(body), text) {
		s.Errorf("%s has no %s:\n%s", path, text, body)
	}
}

func TestReloadsDropNoRequestAndShowTheirFailures(t *testing.T) {
	s := startLive(t, "--demo")
	ctx, done := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer done()
	load.Go(func() {
		for ctx.Err() == nil {
			res, err := http.Head(s.URL)
			if err != nil || res.StatusCode != 200 {
				t.Errorf("a request got %v, %v", res, err)
				return
			}
		}
	})

	s.edit("limits: [")
	s.await("keeping the old policy")
	s.shows("/v1/status", `"error":"`+s.path)
	s.shows("/metrics", "cupo_last_reload_failed 1")
	s.edit("limits: {busy: {quota: 2000000, window: 1h}}")
	s.await("policy reloaded")
	s.shows("/v1/status", `"quota":2000000`)
	s.shows("/metrics", "cupo_last_reload_failed 0")
}

func TestAReloadCannotChangeTheName(t *testing.T) {
	s := startLive(t, "--demo")
	s.edit("{name: other, limits: {busy: {quota: 2000000, window: 1h}}}")
	s.await("name changed")
	s.shows("/v1/status", `"quota":1000000`)
	s.shows("/metrics", "cupo_last_reload_failed 1")
}

func TestASecondPolicyOfTheSameNameIsToldToTakeAnother(t *testing.T) {
	s := startLive(t, "--demo")
	var stderr strings.Builder
	root := rootCommand()
	root.SetErr(&stderr)
	root.SetArgs([]string{"decide", s.path, "--listen", s.Listen})
	if status := execute(t.Context(), root); status != exitFailure || !strings.Contains(stderr.String(), `called "live", give this one its own name`) {
		t.Errorf("exit status %d: %s", status, &stderr)
	}
}

func TestDemoPrintsALinkWithTheToken(t *testing.T) {
	s := startLive(t, "--demo")
	s.stop()
	<-s.exited
	token, _ := adminToken(false)
	if link := "http://" + s.Admin + "/#token=" + token + "\n"; !strings.Contains(s.stdout.String(), link) {
		t.Errorf("no %s in:\n%s", link, &s.stdout)
	}
}

func TestADrainingServerIsNotReady(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	}))
	defer api.Close()
	defer close(release)
	s := startLive(t, "--upstream", api.URL)
	s.shows("/readyz", "ok")
	go func() { _, _ = http.Head(s.URL) }()
	<-arrived
	s.stop()
	s.shows("/readyz", "stopping")
	s.shows("/v1/status", `"callers":1`)
}

func TestHangupReloadsTheCertificate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "both.pem")
	issue := func(serial int64) {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		certificate, _ := x509.CreateCertificate(nil, template, template, public, private)
		key, _ := x509.MarshalPKCS8PrivateKey(private)
		_ = os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)
	}
	issue(1)
	s := startLive(t, "--demo", "--tls-cert", file, "--tls-key", file)
	hangUp := func(logged string) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
		s.await(logged)
		conn, err := tls.Dial("tcp", s.Listen, &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if serial := conn.ConnectionState().PeerCertificates[0].SerialNumber; serial.Int64() != 2 {
			t.Errorf("after %q, the certificate is number %d", logged, serial)
		}
	}
	issue(2)
	hangUp("certificate reloaded")
	_ = os.Remove(file)
	hangUp("keeping the old certificate")
}

func TestServersThatStartTogetherShareOneToken(t *testing.T) {
	useStateFolder(t)
	t.Setenv(tokenVariable, "")
	if _, err := adminToken(false); err == nil {
		t.Error("a command made a token")
	}
	tokens := make([]string, 8)
	var servers sync.WaitGroup
	for i := range tokens {
		servers.Go(func() { tokens[i], _ = adminToken(true) })
	}
	servers.Wait()
	folder, _ := stateFolder()
	files, _ := os.ReadDir(folder)
	if tokens = slices.Compact(tokens); len(tokens) != 1 || tokens[0] == "" || len(files) != 1 {
		t.Fatalf("got the tokens %q, in %v", tokens, files)
	}
	if info, _ := files[0].Info(); info.Mode() != 0o600 {
		t.Errorf("the mode is %s", info.Mode())
	}

	t.Setenv(tokenVariable, "hunter2")
	if _, err := adminToken(true); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a short token got %v", err)
	}
}
