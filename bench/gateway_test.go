package main

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// A round fails unless the proxy refuses, so one that limits nothing cannot look fast.
func TestEveryProxyRefuses(t *testing.T) {
	for _, program := range []string{"taskset", "wrk", "nginx", "haproxy", "traefik"} {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("NO_SKIPS") != "" {
			t.Fatalf("NO_SKIPS is set, but %v", err)
		}
		if err != nil || runtime.NumCPU() < 2 {
			t.Skipf("this needs two cores and %s", program)
		}
	}
	r := row{contenders: traffic{path: "/", refused: true}.cpuOf(cupoServe, nginx, haproxy, traefik)}
	measured, err := r.measure(1, time.Second)
	if err != nil {
		t.Fatal(err)
	}
	for i, s := range measured.medians {
		if s.cost <= 0 {
			t.Errorf("%s costs %v", r.contenders[i].name, s.cost)
		}
	}
}
