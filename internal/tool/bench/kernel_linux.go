package bench

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

func volumeOf(folder string) (volume, error) {
	var st unix.Stat_t
	if err := unix.Stat(folder, &st); err != nil {
		return volume{}, err
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(folder, &fs); err != nil {
		return volume{}, err
	}
	if fs.Blocks == 0 { // it does not keep count, as with ramfs and some FUSE mounts
		return volume{st.Dev, math.MaxInt64}, nil
	}
	return volume{st.Dev, int64(fs.Bavail * uint64(fs.Frsize))}, nil
}

// cpuTime is what all the threads of this process have used, in the kernel too.
func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
