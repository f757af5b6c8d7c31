package track

import (
	"errors"
	"fmt"
	"io/fs"
)

// WideRowBytes is the size from which a row is read as a range of its own. Direct I/O rounds both its ends to blocks, which
// then adds less than a fiftieth to what the ranks of a machine read together.
const WideRowBytes = 256 << 10

// Rows has the fields of aio.Rows, and converts from it.
type Rows struct{ Off, Size, Stride, Count int64 }

// A Spacing says how bytes that are packed in memory lie in their file: in rows of Size bytes, whose
// starts are Stride apart. The zero Spacing is that of a plain range.
type Spacing struct{ Size, Stride int64 }

// Strided reports whether there are gaps.
func (s Spacing) Strided() bool { return s.Size > 0 }

// Distance returns how far the packed byte pos is from the first one, in the file.
func (s Spacing) Distance(pos int64) int64 {
	if !s.Strided() {
		return pos
	}
	return pos/s.Size*s.Stride + pos%s.Size
}

// Span returns how much of the file the first n packed bytes cover, gaps included.
func (s Spacing) Span(n int64) int64 {
	if n == 0 {
		return 0
	}
	return s.Distance(n-1) + 1
}

// bytesBefore returns how many of the rows' bytes lie before the offset off.
func (r *Rows) bytesBefore(off int64) int64 {
	n := max(off-r.Off, 0)
	if r.Count > 1 {
		n = n/r.Stride*r.Size + min(n%r.Stride, r.Size)
	}
	return min(n, r.Size*r.Count)
}

// SetRows makes extent i stand for r, in a buffer of room bytes, or refuses it.
func (s *Spec) SetRows(i int, r Rows, room int64, shared bool) {
	e := &s.Extents[i]
	if s.Extras != nil && s.Extras[i].Keep != nil {
		room = maxEnd // the buffer is for the rows that are kept
	}
	e.Off = r.Off
	if err := r.check(room); err != nil {
		e.Refuse(fmt.Errorf("the rows %+v %w: %w", r, err, fs.ErrInvalid))
		return
	}
	e.Len, e.Shared = r.Size*r.Count, shared
	if e.Len > 0 && r.Count > 1 && r.Stride > r.Size {
		e.Spacing = Spacing{r.Size, r.Stride}
		e.Shared = shared || r.Size < WideRowBytes
	}
}

func (r Rows) check(room int64) error {
	switch {
	case r.Size < 0 || r.Count < 0:
		return errors.New("have a negative size or count")
	case r.Size == 0 || r.Count == 0:
		return nil
	case r.Count > 1 && r.Stride < r.Size:
		return errors.New("overlap, as their stride is below their size")
	case r.Size > room/r.Count:
		return fmt.Errorf("do not fit in a buffer of %d bytes", room)
	case r.Count > 1 && r.Stride > (maxEnd-r.Size)/(r.Count-1):
		return errors.New("end beyond the largest offset")
	}
	return nil
}

// FileOffset returns where in its file the extent's packed byte pos is.
func (e *Extent) FileOffset(pos int64) int64 { return e.Off + e.Spacing.Distance(pos) }

// PackedBefore returns how many of the extent's packed bytes lie before the offset off of its file.
func (e *Extent) PackedBefore(off int64) int64 {
	n := max(off-e.Off, 0)
	if s := e.Spacing; s.Strided() {
		n = n/s.Stride*s.Size + min(n%s.Stride, s.Size)
	}
	return min(n, e.Len)
}

// SpacingOf returns that of a piece of the extent, which is zero unless the piece has several rows.
func (e *Extent) SpacingOf(p Piece) Spacing {
	if p.Len > e.Spacing.Size {
		return e.Spacing
	}
	return Spacing{}
}
