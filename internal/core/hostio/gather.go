package hostio

import (
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
)

const (
	// A gap of up to this size costs less to read along than to skip.
	maxGapBytes = 64 << 10
	// Less than this is read sooner than it is mapped.
	minMappedBytes = 64 << 10
	// A window is a stretch of the file, gaps included, that is read into a bounce buffer. The rest of that
	// buffer is for rounding both ends.
	windowBytes = bounceBytes - hostmem.MaxAlign
)

// planRows chooses the next step of a strided read. Only a worker's own copy can go through a mapping.
func (t *Transfer) planRows(ownCopy bool) {
	f, s, pos := t.File, t.Spacing, int64(t.N)
	off := t.Off + s.Distance(pos)
	if s.Stride-s.Size > maxGapBytes {
		t.planRange(t.Buf[pos:pos+s.Size-pos%s.Size], off)
		return
	}
	// A step stays within one huge page of the file, which is cached as a whole or read in windows.
	n := min(t.end()-off, pagecache.HugeBytes-off%pagecache.HugeBytes)
	if ownCopy && f.mode != CacheDirect && off >= t.unmappedUntil && n > minMappedBytes {
		t.step = step{op: engine.Op{Off: off}, mapped: true, want: int(n)}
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
		return copy(to, from)
	}
	size, gap := int(t.Spacing.Size), int(t.Spacing.Stride-t.Spacing.Size)
	for at, row := 0, size-t.N%size; at < len(from); at, row = at+row+gap, size {
		packed += copy(to[packed:], from[at:min(at+row, len(from))])
	}
	return packed
}

// runMapped gathers rows straight from the page cache. If they are not there or it fails, it leaves them
// to reads, which also find the cause.
func (t *Transfer) runMapped() {
	f, off, n := t.File, t.step.op.Off, int64(t.step.want)
	t.unmappedUntil = off + n
	if f.Present(off, n) < n {
		return
	}
	// A huge page that reaches beyond these rows would have bytes that other ranks read past the cache.
	if huge := off - off%pagecache.HugeBytes; huge >= t.Off && huge+pagecache.HugeBytes <= t.end() && !f.Remote() {
		f.Cache.LoadHuge(huge, f.sizeSeen.Load())
	}
	var packed int
	if !f.Cache.Visit(off, n, f.sizeSeen.Load(), func(from []byte) { packed = t.pack(from) }) {
		return
	}
	if size, err := f.SizeHeld(); err != nil || size < off+n {
		return
	}
	t.advance(packed, route.Threads)
	if t.finished() {
		t.bounce.release()
	}
}
