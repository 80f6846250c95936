//go:build !unix

package server

import "syscall"

// hasFastPath is false because a socket cannot be read without waiting.
const hasFastPath = false

func readNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

func writeNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

func allowPreemption() {}
