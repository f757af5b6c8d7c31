package hostio

import (
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
)

const (
	// A gap of up to this size costs less to read along than to skip.
	maxGapBytes = 64 << 10
	// A window is a stretch of the file, gaps included, that is read into a bounce buffer. The rest of that
	// buffer is for rounding both ends.
	windowBytes = bounceBytes - hostmem.MaxAlign
)

// planRows chooses the next step of a strided read. Only a worker's own copy can go through a mapping.
func (t *Transfer) planRows(ownCopy bool) {
	f, s, pos := t.File, t.Spacing, int64(t.N)
	off := t.Off + s.Distance(pos)
	row := t.Buf[pos : pos+s.Size-pos%s.Size]
	if s.Stride-s.Size > maxGapBytes || t.N+len(row) == len(t.Buf) {
		t.planRange(row, off)
		return
	}
	span := t.Off + s.Span(int64(len(t.Buf))) - off
	if ownCopy && f.mode != CacheDirect && !t.mappingFailed {
		if state, n := f.Cache.Run(off, span); state == pagecache.Cached {
			t.step = step{mapped: true, want: int(n)}
			t.step.op.Off = off
			return
		}
	}
	n := min(span, windowBytes-off%windowBytes)
	if f.mode == CacheDirect {
		t.planBounced(off, n)
	} else {
		t.planBuffered(t.bounce.take(n), off)
		t.step.bounced = true
	}
}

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

// runMapped gathers rows straight from the page cache. If that fails, reads do the rest and find the cause.
func (t *Transfer) runMapped() {
	f, off, n := t.File, t.step.op.Off, int64(t.step.want)
	var packed int
	finished := f.Present(off, n) == n && f.Cache.Visit(off, n, f.sizeSeen.Load(), func(from []byte) { packed = t.pack(from) })
	if size, err := f.SizeHeld(); !finished || err != nil || size < off+n {
		t.mappingFailed = true
		return
	}
	t.advance(packed, route.Threads)
	if t.finished() {
		t.bounce.release()
	}
}
