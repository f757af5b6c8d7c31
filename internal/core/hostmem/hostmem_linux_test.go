package hostmem

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// allResident takes memory that starts a page.
func allResident(t *testing.T, b []byte) bool {
	pages := make([]byte, len(b)/os.Getpagesize())
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, Address(b), uintptr(len(b)), uintptr(unsafe.Pointer(&pages[0]))); errno != 0 {
		t.Fatal(errno)
	}
	return !slices.ContainsFunc(pages, func(state byte) bool { return state&1 == 0 })
}

func TestMapGivesEveryPageItsMemory(t *testing.T) {
	for _, n := range []int{os.Getpagesize(), 2 * hugePageBytes, 9*hugePageBytes + os.Getpagesize()} {
		m, err := Map(n, -1)
		if err != nil {
			t.Fatal(err)
		}
		if len(m.Bytes) != n || !allResident(t, m.Bytes) {
			t.Errorf("of %d bytes, %d were mapped, or some have no page", n, len(m.Bytes))
		}
		if err := m.Unmap(); err != nil {
			t.Error(err)
		}
	}
}

func TestPopulateAddsPagesAndChangesNoByte(t *testing.T) {
	page := os.Getpagesize()
	b, err := unix.Mmap(-1, 0, 8*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(b) //nolint:errcheck // it is our own mapping, whole
	known := !errors.Is(unix.Madvise(b[:page], unix.MADV_POPULATE_WRITE), unix.EINVAL)
	want := make([]byte, len(b))
	copy(want[page:], "kept")
	copy(b[page:], "kept")
	Populate(b[1:2])
	Populate(b[1:])
	if known && !allResident(t, b) || !bytes.Equal(b, want) {
		t.Error("a page is missing, or a byte has changed")
	}
}
