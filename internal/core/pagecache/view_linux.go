package pagecache

import (
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// maxVisitedBytes bounds what a view adds to the process's resident size. Unmapping each range after its
// visit would interrupt every CPU each time, which costs a tenth of a load.
const maxVisitedBytes = 256 << 20

// A view is one mapping of the whole file, made at first use. A mapping for each range would have the
// workers queue for the lock on the address space.
type view struct {
	mapping sync.Once
	bytes   []byte       // nil if the file cannot be mapped
	visited atomic.Int64 // bytes since the pages were last unmapped
}

func (v *view) open(fd int, size int64, inMemory bool) {
	// On tmpfs, a fault in a hole allocates a page, which a read does not.
	if st := (unix.Stat_t{}); inMemory && (unix.Fstat(fd, &st) != nil || st.Blocks*512 < size) {
		return
	}
	// Under "ulimit -v" the mapping could take the room that the Go heap needs next, which is fatal.
	if hostmem.AddressSpaceIsLimited() {
		return
	}
	if bytes, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ, unix.MAP_SHARED); err == nil {
		// Advice: a fault reads its huge page, and nothing beyond it.
		_ = unix.Madvise(bytes, unix.MADV_RANDOM)
		if hugePagesFit {
			_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE)
		}
		v.bytes = bytes
	}
}

// pages returns the mapped pages of n bytes at off, or nil. size is the file's length.
func (m *Map) pages(off, n, size int64) []byte {
	m.view.mapping.Do(func() { m.view.open(m.fd, size, m.method.Load() == inMemory) })
	if off+n > int64(len(m.view.bytes)) {
		return nil
	}
	return m.view.bytes[off/pageBytes*pageBytes : off+n]
}

// With larger pages, a huge one is up to 512 MiB.
var hugePagesFit = pageBytes == 4096

// LoadHuge asks for the HugeBytes at off, a multiple of that, to be cached as one folio, and waits. A plain
// read fills single pages, which takes many times the CPU and splits the disk's request. A kernel that
// cannot do it loads less, or nothing.
func (m *Map) LoadHuge(off, size int64) {
	if page := m.pages(off, 1, size); page != nil && hugePagesFit {
		_ = unix.Madvise(page, unix.MADV_POPULATE_READ) // the read that follows meets any error again
	}
}

// Visit shows read the n cached bytes at off, in place. size is the file's length. It reports false if they are not all
// cached, the file cannot be mapped safely, or read did not see them all, as when the file has shrunk.
func (m *Map) Visit(off, n, size int64, read func([]byte)) (finished bool) {
	if m.state(off, n) != Cached {
		return false
	}
	if m.pages(off, n, size) == nil {
		return false
	}
	if m.view.visited.Add(n) > maxVisitedBytes {
		m.view.visited.Store(n)
		_ = unix.Madvise(m.view.bytes, unix.MADV_DONTNEED) // the pages stay cached, and other visitors fault them in again
	}
	if sigbusHandler() != goSigbusHandler {
		return false
	}
	// MADV_POPULATE_READ would cost more than the faults, each of which maps many pages: it looks up every page again.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if _, isFault := r.(interface{ Addr() uintptr }); r != nil && !isFault {
			panic(r)
		}
	}()
	read(m.view.bytes[off : off+n])
	// Within the last page, the bytes beyond the end of a file that has shrunk raise no fault. They read as zeros.
	var st unix.Stat_t
	return unix.Fstat(m.fd, &st) == nil && (st.Size >= off+n || st.Mode&unix.S_IFMT == unix.S_IFBLK)
}

// A mapping raises SIGBUS if its file shrinks, and Visit can recover from that only under Go's own handler. A program that
// hosts this code can replace the handler at any time, as Python's faulthandler does.
var goSigbusHandler = sigbusHandler()

func sigbusHandler() uintptr {
	var action [8]uintptr // room for the kernel's struct sigaction, which starts with the handler
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGBUS), 0, uintptr(unsafe.Pointer(&action)), maskBytes, 0, 0)
	return action[0]
}

// Close ends the mapping that Visit made. Nothing else may be using m.
func (m *Map) Close() error {
	if m.view.bytes == nil {
		return nil
	}
	return os.NewSyscallError("munmap", unix.Munmap(m.view.bytes))
}
