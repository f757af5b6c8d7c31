package track

import (
	"context"

	"github.com/penstock-go/penstock/internal/core/crc"
)

// An Extra is what loads and saves of tensors ask of an extent, beyond what a public range can say.
type Extra struct {
	// Sums, if set, is given every byte of the extent. What cuFile moves is copied to the host for that.
	Sums *crc.Blocks
	// Keep, if set, is the rows of the file that reach the buffer. The rest of the extent is read only for Sums. Positions
	// in the buffer then count from Keep's first byte, which may lie before the extent.
	Keep *Rows
	// Landing is where the packed bytes of a read go in their buffer, if it has gaps.
	Landing Landing
	// Fill, unless it is empty, has CacheAuto leave the extent in the page cache. It is the stretch of the file around the
	// extent that is all wanted there, so that it can be read in huge pages.
	Fill Stretch
}

// A Stretch is the bytes of a file from Off up to End.
type Stretch struct{ Off, End int64 }

// Empty reports whether it has no bytes.
func (s Stretch) Empty() bool { return s.End <= s.Off }

// Indirect reports whether a read has to pass through other memory on its way to the buffer.
func (x Extra) Indirect() bool { return x.Keep != nil || x.Landing.Strided() }

// A Landing is rows in memory. The first Skip bytes of the first row are not the extent's.
type Landing struct {
	Spacing
	Skip int64
}

// Place returns where in the buffer the packed byte pos goes.
func (l Landing) Place(pos int64) int64 { return l.Distance(l.Skip + pos) }

// RestOfRow returns how many bytes from pos on have no gap between them, in a landing that has gaps.
func (l Landing) RestOfRow(pos int64) int64 { return l.Size - (l.Skip+pos)%l.Size }

// Extra returns that of an extent.
func (r *Request) Extra(index int) Extra {
	if r.Extras == nil {
		return Extra{}
	}
	return r.Extras[index]
}

// Sum passes on packed bytes of an extent, which start at pos and have been moved. The sooner it is called, the more of
// them are still in the processor's cache.
func (r *Request) Sum(index int, pos int64, packed []byte) {
	sums := r.Extra(index).Sums
	for e := &r.Extents[index]; sums != nil && len(packed) > 0; {
		n := int64(len(packed))
		if s := e.Spacing; s.Strided() {
			n = min(n, s.Size-pos%s.Size)
		}
		sums.Add(e.FileOffset(pos), packed[:n])
		pos, packed = pos+n, packed[n:]
	}
}

// Kept returns which of the buffer's packed bytes come from the n bytes at pos of an extent.
func (r *Request) Kept(index int, pos, n int64) (keptPos, keptLen int64) {
	keep := r.Extra(index).Keep
	if keep == nil {
		return pos, n
	}
	off := r.Extents[index].Off + pos
	return keep.bytesBefore(off), keep.bytesBefore(off+n) - keep.bytesBefore(off)
}

// CopyKept copies from, which is an extent's bytes from pos on, but may leave out those that Pack will drop.
func (r *Request) CopyKept(index int, pos int64, to, from []byte) {
	keep := r.Extra(index).Keep
	if keep == nil {
		copy(to, from)
		return
	}
	keptPos, n := r.Kept(index, pos, int64(len(from)))
	if n == 0 {
		return
	}
	at := keep.Off + Spacing{keep.Size, keep.Stride}.Distance(keptPos) - r.Extents[index].Off - pos
	for row := keep.Size - keptPos%keep.Size; n > 0; row = keep.Size {
		n -= int64(copy(to[at:], from[at:at+min(row, n)]))
		at += row + keep.Stride - keep.Size
	}
}

// Pack drops from read, which is an extent's bytes from pos on, those that the extent does not keep. It works in place,
// and returns the others with their position.
func (r *Request) Pack(index int, pos int64, read []byte) (keptPos int64, kept []byte) {
	keep := r.Extra(index).Keep
	keptPos, n := r.Kept(index, pos, int64(len(read)))
	if keep == nil || n == 0 {
		return keptPos, read[:n]
	}
	row := keep.Size - keptPos%keep.Size
	read = read[keep.Off+Spacing{keep.Size, keep.Stride}.Distance(keptPos)-r.Extents[index].Off-pos:]
	for done, at := row, row; done < n; done, at = done+keep.Size, at+keep.Size {
		at += keep.Stride - keep.Size
		copy(read[done:min(done+keep.Size, n)], read[at:])
	}
	return keptPos, read[:n]
}

// Deliver copies read, which is an extent's bytes from pos on, to their places in its buffer. It may change read.
func (r *Request) Deliver(index int, pos int64, read, buf []byte) {
	pos, packed := r.Pack(index, pos, read)
	l := r.Extra(index).Landing
	if len(packed) == 0 {
		return
	}
	at := l.Place(pos)
	if !l.Strided() {
		copy(buf[at:], packed)
		return
	}
	for row := l.RestOfRow(pos); len(packed) > 0; row = l.Size {
		n := copy(buf[at:], packed[:min(row, int64(len(packed)))])
		packed, at = packed[n:], at+row+l.Stride-l.Size
	}
}

// A Handle is an aio.Handle or a gds.Handle: only they embed a [Starter].
type Handle interface{ isHandle() }

// A Starter is embedded in a handle, under an unexported alias. It lets this module start requests with extras, and
// adds nothing to the handle's API.
type Starter[Range, Request any] struct {
	start *func(context.Context, Spec, []Range) Request // a pointer keeps the handle comparable
}

// NewStarter wraps a handle's function, which takes over the ranges.
func NewStarter[Range, Request any](start func(context.Context, Spec, []Range) Request) Starter[Range, Request] {
	return Starter[Range, Request]{&start}
}

func (*Starter[Range, Request]) isHandle() {}

func (s *Starter[Range, Request]) embedded() *Starter[Range, Request] { return s } //nolint:unused // Start calls it, through its interface

// Start starts a request on the handle h. Of spec it takes Write and Extras.
func Start[Range, Request any](ctx context.Context, h interface {
	embedded() *Starter[Range, Request]
}, spec Spec, ranges []Range) Request {
	return (*h.embedded().start)(ctx, spec, ranges)
}
