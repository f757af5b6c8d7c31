package pagecache

import (
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A method is a way to ask the kernel. They are tried in this order, and a refusal is for good.
type method = int32

const (
	byCachestat method = iota // Linux 6.5; refused for a file that the caller could not write
	byMincore                 // for such a file, calls every page resident
	bySample                  // RWF_NOWAIT tells the truth to anyone, but a miss loads that page
	byNothing
	inMemory // the file system has no disk
)

var pageBytes = int64(os.Getpagesize())

// A Map answers for one open file. It is safe for concurrent use.
type Map struct {
	fd      int
	method  atomic.Int32
	trusted atomic.Bool  // mincore has been seen to tell the truth
	hits    atomic.Int32 // small ranges in a row that were cached; negative if RWF_NOWAIT is refused
	view    view
}

// New returns the map of a buffered descriptor, which should have read-ahead switched off.
func New(fd int) *Map {
	m := &Map{fd: fd}
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) == nil {
		switch uint32(fs.Type) {
		case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.HUGETLBFS_MAGIC:
			var st unix.Stat_t // a block device's node is in a tmpfs, but its data is not
			if unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
				m.method.Store(inMemory)
			}
		case unix.OVERLAYFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC:
			// The pages can belong to a file underneath, where cachestat does not look.
			m.method.Store(byMincore)
		}
	}
	return m
}

// Sampled reports whether answers are estimates.
func (m *Map) Sampled() bool { return m.method.Load() == bySample }

func (m *Map) state(off, n int64) State {
	for {
		how := m.method.Load()
		var state State
		switch how {
		case byCachestat:
			state = m.cachestat(off, n)
		case byMincore:
			state = m.mincore(off, n)
		case bySample:
			state = m.sample(off, n)
		case inMemory:
			return Cached
		default:
			return Unknown
		}
		if state != Unknown {
			if n <= grainBytes && how != bySample {
				m.noteSmall(state)
			}
			return state
		}
		m.method.CompareAndSwap(how, how+1)
	}
}

func pagesOf(off, n int64) int64 { return (off+n-1)/pageBytes - off/pageBytes + 1 }

func classify(resident, pages int64) State {
	switch {
	case resident == 0:
		return Cold
	case resident >= pages:
		return Cached
	default:
		return mixed
	}
}

func (m *Map) cachestat(off, n int64) State {
	var stat unix.Cachestat_t
	if unix.Cachestat(uint(m.fd), &unix.CachestatRange{Off: uint64(off), Len: uint64(n)}, &stat, 0) != nil {
		return Unknown
	}
	return classify(int64(stat.Cache), pagesOf(off, n))
}

func (m *Map) mincore(off, n int64) State {
	if !m.trusted.Load() {
		// No file has a page this far out, so a kernel that finds one is hiding the truth.
		if resident, ok := m.countResident(1<<60, 1); !ok || resident != 0 {
			return Unknown
		}
		m.trusted.Store(true)
	}
	pages := pagesOf(off, n)
	resident, ok := m.countResident(off/pageBytes*pageBytes, pages)
	if !ok {
		return Unknown
	}
	return classify(resident, pages)
}

func (m *Map) countResident(off, pages int64) (resident int64, ok bool) {
	size := uintptr(pages * pageBytes)
	base, err := unix.MmapPtr(m.fd, off, nil, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, false
	}
	defer unix.MunmapPtr(base, size) //nolint:errcheck // it is our own mapping, whole
	var vec [1024]byte
	for done := int64(0); done < pages; done += int64(len(vec)) {
		part := vec[:min(pages-done, int64(len(vec)))]
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(base)+uintptr(done*pageBytes),
			uintptr(int64(len(part))*pageBytes), uintptr(unsafe.Pointer(&vec)))
		if errno != 0 {
			return 0, false
		}
		for _, b := range part {
			resident += int64(b & 1)
		}
	}
	return resident, true
}

// sample tries a page in each half. They are chosen at random, so that the page which one miss loads
// does not make the range look cached the next time.
func (m *Map) sample(off, n int64) State {
	if n <= grainBytes {
		// A miss would start to load much of so small a range, so it may as well be read buffered.
		return Cached
	}
	// A fast disk can answer a miss within the call, and then only this thread's count of blocks shows it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := blocksReadByThread()
	for _, start := range [2]int64{off, off + n/2} {
		var b [1]byte
		_, errno := m.readNoWait(b[:], start+rand.Int64N(n/2))
		if errno == unix.EAGAIN || blocksReadByThread() > before {
			return Cold
		} else if errno != 0 {
			return Unknown
		}
	}
	return Cached
}

func blocksReadByThread() int {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // a kernel that does not count leaves it zero
	return int(usage.Inblock)
}

func (m *Map) readNoWait(p []byte, off int64) (int, unix.Errno) {
	iov := unix.Iovec{Base: &p[0]}
	iov.SetLen(len(p))
	flags := uintptr(unix.RWF_NOWAIT)
	if m.method.Load() == inMemory { // which has nothing to wait for, and refuses the flag
		flags = 0
	}
	// It does not wait, so the scheduler need not be told.
	n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, uintptr(m.fd), uintptr(unsafe.Pointer(&iov)), 1, uintptr(off), 0, flags)
	return int(n), errno
}

// maxUnannouncedBytes takes less than a millisecond to copy, which a garbage collection may have to wait for.
const maxUnannouncedBytes = 2 << 20

// ReadCached reads some of the start of p, if it is cached. Unlike in other system calls, the goroutine keeps its P.
func (m *Map) ReadCached(p []byte, off int64) int {
	n, errno := m.readNoWait(p[:min(len(p), maxUnannouncedBytes)], off)
	if errno != 0 {
		return 0
	}
	return n
}

// hotHits is the number of hits in a row after which small reads stop asking first.
const hotHits = 32

func (m *Map) noteSmall(state State) {
	switch hits := m.hits.Load(); {
	case state == Cached && hits >= 0 && hits < hotHits:
		m.hits.CompareAndSwap(hits, hits+1)
	case state == Cold && hits > 0:
		m.hits.Store(0)
	}
}

// Hot reports whether n bytes are a small read, and the recent small reads were all cached.
func (m *Map) Hot(n int) bool { return n > 0 && n <= grainBytes && m.hits.Load() >= hotHits }

// ReadHot reads as much of a hot range as is cached. Asking first would add half to the time of such a
// read. A miss loads that one range.
func (m *Map) ReadHot(p []byte, off int64) int {
	switch n, errno := m.readNoWait(p, off); errno {
	case 0:
		return n
	case unix.EAGAIN, unix.EINTR:
		m.hits.Store(0)
	default:
		m.hits.Store(-1)
	}
	return 0
}
