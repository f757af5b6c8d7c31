package testkit

import (
	"testing"

	"golang.org/x/sys/unix"
)

// DiskBytesRead returns how much this process has had the kernel fetch from disks.
func DiskBytesRead(tb testing.TB) int64 {
	tb.Helper()
	var usage unix.Rusage
	Check(tb, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return usage.Inblock * 512
}
