package gateway_test

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"
)

func TestAClientThatLeavesABrakeIsNotForwarded(t *testing.T) {
	bodies, proceed := make(chan string, 4), make(chan struct{})
	g := start(t, api(t, func(_ http.ResponseWriter, r *http.Request) {
		bodies <- string(must(io.ReadAll(r.Body)))
		<-proceed
	}))
	post := func(body string) net.Conn {
		conn := must(net.Dial("tcp", g.addr))
		t.Cleanup(func() { _ = conn.Close() })
		must(io.WriteString(conn, "POST /gate HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\n"+body))
		return conn
	}
	post("held")
	await(t, bodies, "the request that fills the brake")
	_ = post("gone").Close()
	// The first in the queue keeps asking the store. The gateway looks for its client only after a long wait.
	await(t, g.asked, "the request to reach the brake")
	for arrived := time.Now(); time.Since(arrived) < brief; {
		await(t, g.asked, "the request to ask again")
	}
	post("next")
	close(proceed)
	if got := await(t, bodies, "the request that stayed"); got != "next" {
		t.Errorf("the API got %q", got)
	}
}
