package pagecache

import (
	"os"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// A view is one mapping of the whole file, made at first use. A mapping for each range would have the
// workers queue for the lock on the address space.
type view struct {
	mapping sync.Once
	bytes   []byte // nil if the file cannot be mapped
}

func (v *view) open(fd int, size int64) {
	// Under "ulimit -v" the mapping could take the room that the Go heap needs next, which is fatal.
	if hostmem.AddressSpaceIsLimited() {
		return
	}
	if bytes, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ, unix.MAP_SHARED); err == nil {
		_ = unix.Madvise(bytes, unix.MADV_RANDOM) // advice: no read-ahead for a page that has been evicted
		v.bytes = bytes
	}
}

// Visit shows read the n cached bytes at off, in place. size is the file's length. It reports false if the
// file cannot be mapped or read did not finish, as when the file has shrunk. Even after true, the bytes of
// the last page that are past the end of a shrunken file have been shown as zeros.
func (m *Map) Visit(off, n, size int64, read func([]byte)) (finished bool) {
	m.view.mapping.Do(func() { m.view.open(m.fd, size) })
	if off+n > int64(len(m.view.bytes)) {
		return false
	}
	pages := m.view.bytes[off/pageBytes*pageBytes : off+n]
	// This leaves the pages in the cache, and keeps the process's resident size from growing with the file.
	defer unix.Madvise(pages, unix.MADV_DONTNEED) //nolint:errcheck // advice
	// One call costs less than the faults. Kernels before 5.14 do not know it.
	if err := unix.Madvise(pages, unix.MADV_POPULATE_READ); err != nil && err != unix.EINVAL { //nolint:errorlint // a bare errno
		return false
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if _, isFault := r.(interface{ Addr() uintptr }); r != nil && !isFault {
			panic(r)
		}
	}()
	read(m.view.bytes[off : off+n])
	return true
}

// Close ends the mapping that Visit made. Nothing else may be using m.
func (m *Map) Close() error {
	if m.view.bytes == nil {
		return nil
	}
	return os.NewSyscallError("munmap", unix.Munmap(m.view.bytes))
}
