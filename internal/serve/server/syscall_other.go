//go:build !unix

package server

import "syscall"

// canReadNow is false because a socket cannot be read without waiting.
const canReadNow = false

func readNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

func writeNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

func writeLast(fd uintptr, p []byte) (int, syscall.Errno) { return writeNow(fd, p) }

func allowPreemption() {}

func acceptOnData(uintptr) {}
