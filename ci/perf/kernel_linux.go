package main

import (
	"bytes"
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

// watchOpens returns a function that counts how often a checkpoint's files in dir have been opened since.
func watchOpens(dir string) (count func() int, err error) {
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err == nil {
		_, err = unix.InotifyAddWatch(watch, dir, unix.IN_OPEN|unix.IN_CLOSE) // equal events in a row would be merged
	}
	return func() int {
		events := make([]byte, 1<<20)
		n, _ := unix.Read(watch, events) // it fails if there are none
		return (bytes.Count(events[:max(n, 0)], []byte("shard-")) + 1) / 2
	}, err
}
