package cufile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	raw "github.com/penstock-go/penstock/csrc/cufile"
)

// A File is a file that is registered with cuFile.
type File struct {
	resource
	driver *Driver
	handle raw.File
	theirs syscall.RawConn
	// ours is a duplicate, so that closing theirs cannot turn a transfer in flight on another file.
	ours   *os.File
	inode  inode
	direct bool // it had O_DIRECT when it was registered
}

// RegisterFile registers f, which stays the caller's. For DMA, open it with O_DIRECT. Closing it
// lets transfers in flight finish, and fails later ones.
func (d *Driver) RegisterFile(f *os.File) (*File, error) {
	if f == nil {
		return nil, failed("register a file", unmade("file"))
	}
	return query(d, "register "+f.Name(), func() (_ *File, err error) {
		file := &File{driver: d}
		if file.theirs, err = f.SyscallConn(); err != nil {
			return nil, err
		}
		var fd int
		if file.theirs.Control(func(theirs uintptr) { fd, err = duplicate(theirs) }) != nil {
			return nil, errFileClosed
		}
		if err != nil {
			return nil, err
		}
		file.ours, file.inode, file.direct = os.NewFile(uintptr(fd), f.Name()), inodeOf(fd), isDirect(fd)
		if file.handle, err = d.lib.RegisterFile(fd); err != nil {
			return nil, errors.Join(explainRefusal(err), file.ours.Close())
		}
		file.what = "file"
		file.free = func() error { return errors.Join(d.lib.DeregisterFile(file.handle), file.ours.Close()) }
		d.own(&file.resource)
		return file, nil
	})
}

var errFileClosed = fmt.Errorf("the os.File is closed: %w", fs.ErrClosed)

func explainRefusal(err error) error {
	if errors.Is(err, CodeHandleNotRegistered) {
		return fmt.Errorf("%w. In a container, mount /run/udev read-only, or use package gds", err)
	}
	return err
}

// Deregister releases f. It does not close the os.File.
func (f *File) Deregister() error {
	if f == nil || f.driver == nil {
		return failed("deregister a file", unmade("file"))
	}
	return failed("deregister "+f.ours.Name(), f.driver.release(&f.resource))
}

// ReadAt fills dst from offset off, and blocks. At the end of the file it returns the count and [io.EOF].
func (f *File) ReadAt(dst Memory, off int64) (int64, error) {
	return f.move(Entry{File: f, Memory: dst, Offset: off})
}

// WriteAt writes src at offset off, and blocks. To make that durable, sync the os.File.
func (f *File) WriteAt(src Memory, off int64) (int64, error) {
	return f.move(Entry{Write: true, File: f, Memory: src, Offset: off})
}

func (f *File) move(e Entry) (int64, error) {
	if f == nil || f.driver == nil {
		return 0, e.failed(unmade("file"))
	}
	t, err := f.driver.begin(e)
	if err != nil {
		return 0, err
	}
	defer t.end()
	f.driver.runBlocking(t)
	return t.N, t.outcome()
}
