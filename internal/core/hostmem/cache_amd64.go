package hostmem

import "golang.org/x/sys/cpu"

// CopyUncached is copy for memory that does not overlap, with stores that bypass the processor's caches. That takes about an eighth
// less CPU time, as the old content of dst is never read.
func CopyUncached(dst, src []byte) {
	const lineBytes, stepBytes, leastBytes = 64, 256, 4096
	if n := min(len(dst), len(src)); n >= leastBytes && cpu.X86.HasAVX2 {
		head := copy(dst[:-Address(dst)%lineBytes], src)
		done := head + (n-head)&^(stepBytes-1)
		streamLines(&dst[head], &src[head], done-head)
		dst, src = dst[done:], src[done:]
	}
	copy(dst, src)
}

// streamLines takes a dst at the start of a cache line, and a positive multiple of 256 bytes.
//
//go:noescape
func streamLines(dst, src *byte, n int)

// Prefetch asks for b to be brought into the processor's cache, and does not wait. It never faults.
//
//go:noescape
func Prefetch(b []byte)
