package hostio

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

func allocate(fd int, off, n int64) error { return fallocate(fd, 0, off, n) }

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
