package hostio

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/mount"
)

// allocate refuses what cannot fit before it takes any. ext4 and XFS would keep what they got, and leave the disk full.
func allocate(fd int, off, n int64) error {
	var file unix.Stat_t
	var disk unix.Statfs_t
	if mount.Of(fd) == mount.Local && unix.Fstat(fd, &file) == nil && unix.Fstatfs(fd, &disk) == nil && disk.Blocks > 0 {
		const statBlockBytes = 512
		held, free := min(file.Blocks*statBlockBytes, max(file.Size-off, 0)), int64(disk.Bavail)*disk.Frsize
		if file.Mode&unix.S_IFMT == unix.S_IFREG && n-held > free {
			return fmt.Errorf("%d bytes at offset %d, and the disk has %d free: %w", n, off, free, unix.ENOSPC)
		}
	}
	return fallocate(fd, 0, off, n)
}

func deallocate(fd int, off, n int64) error {
	return fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, n)
}

func fallocate(fd int, mode uint32, off, n int64) error {
	if n == 0 {
		return nil
	}
	err := unix.Fallocate(fd, mode, off, n)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(fd, mode, off, n)
	}
	if err != nil {
		return fmt.Errorf("%d bytes at offset %d: %w", n, off, err)
	}
	return nil
}
