//go:build unix

package server

import (
	"errors"
	"syscall"
)

// hasFastPath says that readNow works.
const hasFastPath = true

// readNow reads what a socket holds, without waiting. If it is ready and gives
// nothing, it has ended or failed.
func readNow(fd uintptr, p []byte) (n int, ready bool) {
	for {
		n, err := syscall.Read(int(fd), p)
		if errno, _ := errors.AsType[syscall.Errno](err); errno != syscall.EINTR {
			return max(n, 0), errno != syscall.EAGAIN
		}
	}
}
