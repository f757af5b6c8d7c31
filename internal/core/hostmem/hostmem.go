// Package hostmem allocates host memory that suits DMA: aligned, and in huge pages where it can be.
package hostmem

import "unsafe"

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
	b := alignUp(make([]byte, paddedSize(n, align)), align)[:n:n]
	if align == hugePageBytes {
		adviseHuge(b)
	}
	return b
}

func paddedSize(n, align int) int { return (n+MaxAlign-1)&^(MaxAlign-1) + align }

func alignUp(b []byte, align int) []byte { return b[-Address(b)&uintptr(align-1):] }

// A Mapping is memory outside the Go heap.
type Mapping struct {
	Bytes []byte
	whole []byte
}
