package tensor

import (
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/aio"
)

// A Copy takes evenly spaced rows of a file to evenly spaced rows in memory. Both have the same number of bytes. To counts
// from the start of the destination.
type Copy struct{ From, To aio.Rows }

// EachCopy visits the copies that bring what the packed piece p has of the box wanted, into memory with those strides (nil for
// packed). Nearly always there is one copy, or none.
func (e *Entry) EachCopy(p *Piece, wanted Box, strides []int64, visit func(Copy)) error {
	if !p.Meets(wanted) {
		return nil
	}
	if strides == nil && slices.Equal(p.Shape, wanted.Shape) && slices.Equal(p.Start, wanted.Start) {
		visit(Copy{aio.Rows{Off: p.Off, Size: p.Size, Count: 1}, aio.Rows{Size: p.Size, Count: 1}})
		return nil
	}
	if strides == nil {
		strides = PackedStrides(wanted.Shape)
	}
	part, stored := p.Common(wanted), PackedStrides(p.Shape)
	// The dimensions before walked take one copy for each index. The others make evenly spaced rows on both sides.
	_, walked := evenRows(part.Shape, stored, 0)
	to, walked := evenRows(part.Shape, strides, walked)
	from, _ := evenRows(part.Shape, stored, walked)

	blockElements, blockBytes := e.DType.Block()
	wholeBlocks := true
	bytes := func(elements int64) int64 {
		wholeBlocks = wholeBlocks && elements%blockElements == 0
		return elements / blockElements * blockBytes
	}
	first := slices.Clone(part.Start)
	inBytes := func(rows aio.Rows, of Box, strides []int64) aio.Rows {
		for d := range first {
			rows.Off += (first[d] - of.Start[d]) * strides[d]
		}
		return aio.Rows{Off: bytes(rows.Off), Size: bytes(rows.Size), Stride: bytes(rows.Stride), Count: rows.Count}
	}
	for i := range Elements(part.Shape[:walked]) {
		for d := walked - 1; d >= 0; d-- {
			first[d], i = part.Start[d]+i%part.Shape[d], i/part.Shape[d]
		}
		c := Copy{inBytes(from, p.Box, stored), inBytes(to, wanted, strides)}
		if !wholeBlocks {
			return fmt.Errorf("it begins or ends within a byte or a block. Its elements are stored %d at a time, so cut it only between blocks", blockElements)
		}
		c.From.Off += p.Off
		visit(c)
	}
	return nil
}

// PackedStrides returns those of a tensor without gaps, in elements.
func PackedStrides(shape []int64) []int64 {
	strides, inner := make([]int64, len(shape)), int64(1)
	for d, n := range slices.Backward(shape) {
		strides[d], inner = inner, inner*n
	}
	return strides
}

// evenRows takes as many of the last dimensions as make evenly spaced rows, but none before from. It returns those rows,
// in elements, and the first dimension that it took.
func evenRows(shape, strides []int64, from int) (rows aio.Rows, first int) {
	rows = aio.Rows{Size: 1, Count: 1}
	for first = len(shape); first > from; first-- {
		switch n, stride := shape[first-1], strides[first-1]; {
		case n == 1:
		case rows.Count == 1 && stride == rows.Size:
			rows.Size *= n
		case rows.Count == 1:
			rows.Count, rows.Stride = n, stride
		case stride == rows.Stride*rows.Count:
			rows.Count *= n
		default:
			return rows, first
		}
	}
	return rows, first
}

// SpanBytes returns how much memory a tensor covers with those strides (nil for packed), gaps included. The strides must
// keep the elements in row-major order, with no two in one place.
func SpanBytes(t Info, strides []int64) (int64, error) {
	size := t.Size()
	switch {
	case strides != nil && len(strides) != len(t.Shape):
		return 0, fmt.Errorf("it has the shape %v, and was given %d strides", t.Shape, len(strides))
	case strides == nil || size == 0:
		return size, nil
	}
	span := int64(1)
	for d, n := range slices.Backward(t.Shape) {
		if n == 1 {
			continue
		}
		reach, fits := multiply(n-1, strides[d])
		if strides[d] < span || !fits || span+reach < 0 {
			return 0, fmt.Errorf("with the shape %v and the strides %v, its rows overlap, are out of order or end beyond the largest offset", t.Shape, strides)
		}
		span += reach
	}
	return ByteSize(t.DType, []int64{span})
}
