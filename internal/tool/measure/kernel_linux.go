package measure

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func allocate(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return file.Truncate(size)
	}
	return err
}

func openDirect(name string, flag int) (*os.File, error) {
	return os.OpenFile(name, flag|unix.O_DIRECT, 0)
}

func dropPages(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// residentBytes relies on mincore, which tells the truth only to a file's owner. We made the file.
func residentBytes(file *os.File, size int64) (int64, error) {
	view, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	page := int64(os.Getpagesize())
	states := make([]byte, (size+page-1)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&view[0])), uintptr(size), uintptr(unsafe.Pointer(&states[0])))
	if err := unix.Munmap(view); err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, errno
	}
	var resident int64
	for i, state := range states {
		if state&1 != 0 {
			resident += min(page, size-int64(i)*page)
		}
	}
	return resident, nil
}

// preferHugePages lets a direct request reach the disk in fewer segments. A refusal only costs speed.
func preferHugePages(buf []byte) { _ = unix.Madvise(buf, unix.MADV_HUGEPAGE) }
