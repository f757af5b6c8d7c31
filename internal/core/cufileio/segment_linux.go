package cufileio

import (
	"os"

	"golang.org/x/sys/unix"
)

// disownSegment calls start, and has the kernel remove the shared memory that it makes when the process ends.
// cuFile keys that segment by the process id, and removes it only in a stop, or a close with the statistics on.
func disownSegment(start func() error) error {
	_, absent := unix.SysvShmGet(os.Getpid(), 0, 0)
	err := start()
	if id, missing := unix.SysvShmGet(os.Getpid(), 0, 0); absent != nil && missing == nil {
		_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // at worst its 32 KB stay
	}
	return err
}
