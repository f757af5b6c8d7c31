// Package hostmem allocates host memory that suits DMA: aligned, and in huge pages where it can be.
package hostmem

import (
	"fmt"
	"io/fs"
	"math"
	"syscall"
	"unsafe"
)

const (
	// MaxAlign is enough for any disk.
	MaxAlign      = 64 << 10
	hugePageBytes = 2 << 20
)

// Address returns where b starts.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Aligned returns n bytes of Go memory. Its pages hold nothing else, so they can be locked and unlocked.
func Aligned(n int) []byte {
	align := MaxAlign
	if n >= 4*hugePageBytes {
		align = hugePageBytes
	}
	b := alignUp(make([]byte, (n+MaxAlign-1)&^(MaxAlign-1)+align), align)[:n:n]
	if align == hugePageBytes {
		adviseHuge(b)
	}
	return b
}

func alignUp(b []byte, align int) []byte { return b[-Address(b)&uintptr(align-1):] }

// Check refuses a size for which the Go runtime would end the process.
func Check(n int64) error {
	if n < 0 {
		return fmt.Errorf("the size is negative: %w", fs.ErrInvalid)
	}
	if n > math.MaxInt/2 {
		return syscall.ENOMEM
	}
	return checkAvailable(int(n))
}

// A Mapping is memory outside the Go heap.
type Mapping struct {
	Bytes []byte
	whole []byte
}
