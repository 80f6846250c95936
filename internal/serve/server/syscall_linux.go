//go:build amd64 || arm64

package server

import (
	"syscall"
	"unsafe"
)

const canReadNow = true

// These calls never block, so the scheduler is not told of them. Telling it
// wakes its monitor thread, which takes a tenth of a busy core.

func readNow(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	return max(int(n), 0), errno
}

func writeNow(fd uintptr, p []byte) (int, syscall.Errno) { return send(fd, p, 0) }

// writeLast has p wait for the end of the connection, so that both leave in one packet.
func writeLast(fd uintptr, p []byte) (int, syscall.Errno) { return send(fd, p, syscall.MSG_MORE) }

func send(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|syscall.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

// allowPreemption wakes the monitor thread, without which a connection that
// never has to wait could keep the others from running.
func allowPreemption() { _, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0) }

// acceptOnData has a listener keep each connection back until its first bytes come, or
// for a second. That wakes the process once for a request, and not twice.
func acceptOnData(fd uintptr) {
	_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_DEFER_ACCEPT, 1) // it serves as well without
}
