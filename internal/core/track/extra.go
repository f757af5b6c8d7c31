package track

import (
	"context"

	"github.com/penstock-go/penstock/internal/core/crc"
)

// An Extra is what loads and saves of tensors ask of an extent, beyond what a public range can say.
type Extra struct {
	// Sums, if set, is given the bytes that pass through host memory.
	Sums *crc.Blocks
	// SumAll has the bytes that cuFile moves copied to the host, for Sums.
	SumAll bool
	// Landing is where the packed bytes of a read go in their buffer, if it has gaps.
	Landing Landing
}

// A Landing is rows in memory. The first Skip bytes of the first row are not the extent's.
type Landing struct {
	Spacing
	Skip int64
}

// Place returns where in the buffer the packed byte pos goes.
func (l Landing) Place(pos int64) int64 { return l.Distance(l.Skip + pos) }

// RestOfRow returns how many bytes from pos on have no gap between them, in a landing that has gaps.
func (l Landing) RestOfRow(pos int64) int64 { return l.Size - (l.Skip+pos)%l.Size }

// Scatter copies packed bytes, which start at pos, to their places in buf.
func (l Landing) Scatter(buf []byte, pos int64, packed []byte) {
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

type extrasContext struct {
	context.Context
	extras []Extra
}

// WithExtras carries an Extra for each range through a handle's public Start methods, which stay as they are. Begin takes
// them out again, so they reach only the request that is started with exactly this context.
//
// The ranges of such a write are joined where they follow each other, as the tensors of a file do.
func WithExtras(ctx context.Context, extras []Extra) context.Context {
	return &extrasContext{ctx, extras}
}

func takeExtras(ctx context.Context) (context.Context, []Extra) {
	if c, ok := ctx.(*extrasContext); ok {
		return c.Context, c.extras
	}
	return ctx, nil
}

// Landing returns that of an extent.
func (r *Request) Landing(index int) Landing {
	if r.Extras == nil {
		return Landing{}
	}
	return r.Extras[index].Landing
}

// Sum passes on packed bytes of an extent, which start at pos and have been moved. The sooner it is called, the more of
// them are still in the processor's cache.
func (r *Request) Sum(index int, pos int64, packed []byte) {
	if r.Extras == nil || r.Extras[index].Sums == nil {
		return
	}
	for e := &r.Extents[index]; len(packed) > 0; {
		n := int64(len(packed))
		if s := e.Spacing; s.Strided() {
			n = min(n, s.Size-pos%s.Size)
		}
		r.Extras[index].Sums.Add(e.FileOffset(pos), packed[:n])
		pos, packed = pos+n, packed[n:]
	}
}
