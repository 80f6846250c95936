//go:build !unix

package server

// hasFastPath is false because a socket cannot be read without waiting.
const hasFastPath = false

func readNow(uintptr, []byte) (n int, ready bool) { return 0, true }
