package main

import (
	"fmt"
	"os"
	"slices"
)

// A host stands in for a test, so that a trial can run redistest's servers.
type host struct{ cleanups []func() }

// A hostError unwinds to onHost, as a test's Fatalf would to its runner.
type hostError struct{ error }

// onHost starts a trial whose servers end when it stops.
func onHost(start func(*host) (trial, error)) (started trial, err error) {
	h := new(host)
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case hostError:
			err = failure
		default:
			defer panic(failure)
		}
		if started.stop == nil {
			h.close()
		}
	}()
	t, err := start(h)
	if err != nil {
		return trial{}, err
	}
	h.Cleanup(t.stop)
	return trial{t.round, h.close}, nil
}

func (h *host) close() {
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
}

func (*host) Helper()                            {}
func (h *host) Cleanup(f func())                 { h.cleanups = append(h.cleanups, f) }
func (*host) Fatalf(format string, args ...any)  { panic(hostError{fmt.Errorf(format, args...)}) }
func (h *host) Skipf(format string, args ...any) { h.Fatalf(format, args...) }

func (h *host) TempDir() string {
	dir, err := os.MkdirTemp("", "cupo-bench")
	if err != nil {
		h.Fatalf("%v", err)
	}
	h.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
