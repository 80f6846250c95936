//go:build !linux

package reload

// hasWriter cannot tell here, which leaves only the wait for a file to settle.
func hasWriter(string) bool { return false }
