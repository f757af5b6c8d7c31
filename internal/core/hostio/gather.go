package hostio

import (
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

const (
	// A gap of up to this size costs less to read along than to skip.
	maxGapBytes = 64 << 10
	// A window is a stretch of the file, gaps included, that is read into a bounce buffer. The rest of that
	// buffer is for rounding both ends.
	windowBytes = bounceBytes - hostmem.MaxAlign
	// So many bytes of the rows that follow are fetched while one is copied.
	prefetchedBytes = 8 << 10
)

// wideGaps reports whether each row needs a read of its own.
func (t *Transfer) wideGaps() bool { return t.Spacing.Stride-t.Spacing.Size > maxGapBytes }

// planRows chooses the next read of a strided transfer.
func (t *Transfer) planRows() {
	f, s, pos := t.File, t.Spacing, int64(t.N)
	off, n := t.inHugePage()
	if t.wideGaps() {
		t.planRange(t.Buf[pos:pos+s.Size-pos%s.Size], off)
		return
	}
	n = min(n, windowBytes)
	if f.mode == CacheDirect {
		t.planBounced(off, n)
	} else {
		t.planBuffered(t.bounce.take(n), off)
		t.step.bounced = true
	}
}

// end returns the offset in the file after the last byte.
func (t *Transfer) end() int64 { return t.Off + t.Spacing.Span(int64(len(t.Buf))) }

// pack takes what the transfer wants of from, which is the file's bytes from its next one on.
func (t *Transfer) pack(from []byte) (packed int) {
	to := t.Buf[t.N:]
	if !t.Spacing.Strided() {
		if t.Uncached {
			hostmem.CopyUncached(to, from)
			return len(from)
		}
		return copy(to, from)
	}
	size, stride := int(t.Spacing.Size), int(t.Spacing.Stride)
	for at, row := 0, size-t.N%size; at < len(from); at, row = at+row+stride-size, size {
		// The processor does not foresee the jumps, and would wait for the memory at each.
		if ahead := at + prefetchedBytes/size*stride; size <= prefetchedBytes && ahead < len(from) {
			hostmem.Prefetch(from[ahead:min(ahead+size, len(from))])
		}
		packed += copy(to[packed:], from[at:min(at+row, len(from))])
	}
	return packed
}
