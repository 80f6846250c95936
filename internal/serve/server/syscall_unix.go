//go:build unix && !(linux && (amd64 || arm64))

package server

import (
	"errors"
	"syscall"
)

const canReadNow = true

func readNow(fd uintptr, p []byte) (int, syscall.Errno) { return outcome(syscall.Read(int(fd), p)) }

func writeNow(fd uintptr, p []byte) (int, syscall.Errno) { return outcome(syscall.Write(int(fd), p)) }

func outcome(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return max(n, 0), errno
}

func writeLast(fd uintptr, p []byte) (int, syscall.Errno) { return writeNow(fd, p) }

func allowPreemption() {}

func acceptOnData(uintptr) {}
