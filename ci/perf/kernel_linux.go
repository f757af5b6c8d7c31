package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func stopReadAhead(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM) }

func reserve(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }

// cpuTime is that of all the process's threads, in the kernel too.
func cpuTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent) // every Linux has this clock
	return time.Duration(spent.Nano())
}
