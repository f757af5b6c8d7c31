package hostio

import (
	"errors"
	"fmt"
	"io/fs"
)

// Truncate sets the file's length.
func (f *File) Truncate(size int64) error {
	return f.changeSpace("truncate", 0, size, func() error {
		if f.isDevice {
			return fmt.Errorf("a block device has a fixed size: %w", errors.ErrUnsupported)
		}
		defer f.sizeSeen.Store(0)
		return cause(f.buffered.File.Truncate(size))
	})
}

// Preallocate gives n bytes at off their blocks, and extends the file to their end.
func (f *File) Preallocate(off, n int64) error {
	return f.changeSpace("preallocate", off, n, func() error { return allocate(f.buffered.FD, off, n) })
}

// PunchHole frees the blocks of n bytes at off, which then read as zeros.
func (f *File) PunchHole(off, n int64) error {
	return f.changeSpace("punch a hole in", off, n, func() error { return deallocate(f.buffered.FD, off, n) })
}

// changeSpace runs change after the file's earlier requests.
func (f *File) changeSpace(name string, off, n int64, change func() error) error {
	f.AwaitRequests()
	return f.Do(name, func() error {
		if n < 0 {
			return fmt.Errorf("the size is negative: %w", fs.ErrInvalid)
		}
		if err := f.Check(true, off, n); err != nil {
			return err
		}
		// The kernel zeroes the rest of a partial block through the page cache.
		f.turnstile.enter(bufferedWrite, true, false)
		defer f.turnstile.exit(bufferedWrite)
		return change()
	})
}
