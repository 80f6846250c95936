package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestDecideRefusesWhatNeedsServe(t *testing.T) {
	var stderr strings.Builder
	root := rootCommand()
	root.SetErr(&stderr)
	root.SetArgs([]string{"decide", "../../examples/minute-and-day.yaml", "--listen=127.0.0.1:0", "--store=memory"})
	const want = "key.invalid_status, limits.bad-keys.count_status; use cupo serve"
	if status := execute(t.Context(), root); status != exitFailure || !strings.Contains(stderr.String(), want) {
		t.Errorf("exit status %d: %s", status, &stderr)
	}
}

func TestDecideBelievesLoopback(t *testing.T) {
	logs, stderr := io.Pipe()
	root := rootCommand()
	root.SetErr(stderr)
	root.SetArgs([]string{"decide", "../../examples/by-address.yaml", "--listen=127.0.0.1:0", "--store=memory", "--log-format=json"})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	status := make(chan int, 1)
	go func() {
		defer stderr.Close()
		status <- execute(ctx, root)
	}()
	line, _ := bufio.NewReader(logs).ReadBytes('\n')
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	var serving struct{ URL string }
	if err := json.Unmarshal(line, &serving); err != nil {
		t.Fatalf("the first log line is %q", line)
	}

	for _, client := range []string{"192.0.2.1", "192.0.2.2"} {
		r, _ := http.NewRequestWithContext(ctx, "GET", serving.URL+"/auth", nil)
		r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-For": {client}}
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if res.Body.Close(); res.StatusCode != 200 || res.Header.Get("RateLimit-Remaining") != "119" {
			t.Errorf("%s got %s, %v", client, res.Status, res.Header)
		}
	}
	if stop(); <-status != 0 {
		t.Error("it did not stop cleanly")
	}
}
