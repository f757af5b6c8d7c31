package hostmem

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHuge is advice: huge pages make faults, pinning and direct I/O cheaper.
func adviseHuge(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

// Populate gives pages to those of b that have none yet, and changes no byte. It is advice, which needs Linux 5.14.
func Populate(b []byte) {
	if skip := int(-Address(b) % uintptr(os.Getpagesize())); skip < len(b) {
		_ = unix.Madvise(b[skip:], unix.MADV_POPULATE_WRITE)
	}
}

// checkAvailable asks the kernel for what the runtime is about to ask for, as it can refuse us gently.
func checkAvailable(n int) error {
	b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("more memory than this process can have: %w", err)
	}
	return unix.Munmap(b)
}

// AddressSpaceIsLimited reports whether "ulimit -v" is in force.
func AddressSpaceIsLimited() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
}

// discard zeroes whole pages, and gives them back to the kernel unless they are locked.
func discard(b []byte) {
	if unix.Madvise(b, unix.MADV_DONTNEED) != nil {
		clear(b)
	}
}

// Lock keeps b in RAM, if the memlock limit allows.
func Lock(b []byte) error { return os.NewSyscallError("mlock", unix.Mlock(b)) }

// Unlock undoes Lock.
func Unlock(b []byte) error { return os.NewSyscallError("munlock", unix.Munlock(b)) }

// HideFromForks leaves b, whose pages hold nothing else, out of child processes. Otherwise, before Linux 5.9
// and on gVisor, a write after a fork gives this process a new page, and a device goes on using the old one.
func HideFromForks(b []byte) error {
	return os.NewSyscallError("madvise", unix.Madvise(b, unix.MADV_DONTFORK))
}

// ShowToForks undoes HideFromForks, as it must be before the Go heap reuses b.
func ShowToForks(b []byte) error {
	return os.NewSyscallError("madvise", unix.Madvise(b, unix.MADV_DOFORK))
}

// Map returns n bytes, populated, in huge pages if possible, and preferably on a NUMA node (-1 for any).
func Map(n, node int) (Mapping, error) {
	whole, err := unix.Mmap(-1, 0, n+hugePageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return Mapping{}, os.NewSyscallError("mmap", err)
	}
	b := alignUp(whole, hugePageBytes)[:n:n]
	adviseHuge(b)
	prefer(b, node)
	// Faulting the pages in here, in parallel, keeps that work out of the driver's lock.
	touch(b, max(n/runtime.GOMAXPROCS(0), 2*hugePageBytes))
	return Mapping{Bytes: b, whole: whole}, nil
}

// touch writes to each page of new memory, with a goroutine for about each share of it.
func touch(b []byte, share int) {
	var others sync.WaitGroup
	defer others.Wait()
	for share &^= hugePageBytes - 1; len(b) > share; b = b[share:] {
		first := b[:share]
		others.Go(func() { touch(first, share) })
	}
	for i := 0; i < len(b); i += os.Getpagesize() {
		b[i] = 0
	}
}

// prefer is advice: containers often forbid mbind, and memory on another node is only slower.
func prefer(b []byte, node int) {
	var mask [16]uint64
	if node < 0 || node >= 64*len(mask)-1 {
		return
	}
	mask[node/64] = 1 << (node % 64)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, Address(b), uintptr(len(b)), unix.MPOL_PREFERRED,
		uintptr(unsafe.Pointer(&mask)), uintptr(64*len(mask)), 0)
}

// Unmap gives the memory back.
func (m Mapping) Unmap() error { return os.NewSyscallError("munmap", unix.Munmap(m.whole)) }
