package tensor

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/penstock-go/penstock/aio"
)

// A Gather rearranges elements of a strided piece, which have been read into scratch memory in the file's order, into their
// destination. Its offsets and strides count bytes.
type Gather struct {
	axes     []axis // outermost first, without those of length 1
	width    int64  // of an element
	from, to int64  // the offsets of the first element
}

// An axis is a dimension of a gather: its length, and its stride in the scratch memory and in the destination.
type axis struct{ n, from, to int64 }

// PlanGather is [Entry.EachCopy] for a piece that has strides, and that meets the box wanted. It returns the rows of the
// file to read, and what to do with them then.
func (e *Entry) PlanGather(p *Piece, wanted Box, strides []int64) (rows aio.Rows, g Gather, err error) {
	blockElements, width := e.DType.Block()
	if blockElements > 1 {
		if err := e.EachCopy(p, wanted, strides, func(Copy) {}); err != nil {
			return rows, g, err
		}
	}
	if strides == nil {
		strides = PackedStrides(wanted.Shape)
	}
	part := p.Common(wanted)
	g.width = width
	for d, n := range part.Shape {
		perIndex := int64(1)
		if d == len(part.Shape)-1 {
			perIndex = blockElements
		}
		a := axis{n / perIndex, p.Strides[d] * width, strides[d] * perIndex / blockElements * width}
		rows.Off += (part.Start[d] - p.Start[d]) / perIndex * a.from
		g.to += (part.Start[d] - wanted.Start[d]) * strides[d]
		if a.n > 1 {
			g.axes = append(g.axes, a)
		}
	}
	g.to = g.to / blockElements * width
	off := p.Off + rows.Off
	rows = g.closeGaps()
	rows.Off = off
	return rows, g, nil
}

// closeGaps returns evenly spaced rows that hold all the elements, and adjusts the axes to those rows lying packed.
func (g *Gather) closeGaps() aio.Rows {
	var stored []*axis // by falling stride
	for i := range g.axes {
		if g.axes[i].from > 0 {
			stored = append(stored, &g.axes[i])
		}
	}
	slices.SortStableFunc(stored, func(a, b *axis) int { return cmp.Compare(b.from, a.from) })
	// The outer axes count the rows, for as long as each continues the next without a gap.
	rows, outer := aio.Rows{Size: g.width, Count: 1}, 0
	for ; outer < len(stored) && (outer == 0 || rows.Stride == stored[outer].n*stored[outer].from); outer++ {
		rows.Count, rows.Stride = rows.Count*stored[outer].n, stored[outer].from
	}
	for _, a := range stored[outer:] {
		rows.Size += (a.n - 1) * a.from
	}
	if rows.Stride <= rows.Size {
		return aio.Rows{Size: (rows.Count-1)*rows.Stride + rows.Size, Count: 1}
	}
	for _, a := range stored[:outer] {
		a.from = a.from / rows.Stride * rows.Size
	}
	return rows
}

// Dense reports whether each of the piece's bytes belongs to exactly one element, as in a transposed tensor.
func (e *Entry) Dense(p *Piece) bool {
	if p.Strides == nil {
		return true
	}
	_, g, _ := e.PlanGather(p, p.Box, nil) // a whole piece is whole blocks
	slices.SortFunc(g.axes, func(a, b axis) int { return cmp.Compare(a.from, b.from) })
	size := g.width
	for _, a := range g.axes {
		if a.from != size {
			return false
		}
		size *= a.n
	}
	return size == p.Size
}

// Bytes returns the size of the elements that g delivers.
func (g Gather) Bytes() int64 {
	size := g.width
	for _, a := range g.axes {
		size *= a.n
	}
	return size
}

// Split visits parts of g of at most maxBytes, which is no less than one element.
func (g Gather) Split(maxBytes int64, visit func(Gather)) {
	if g.Bytes() <= maxBytes {
		visit(g)
		return
	}
	outer := g.axes[0]
	step := max(maxBytes/(g.Bytes()/outer.n), 1)
	for i := int64(0); i < outer.n; i += step {
		part := Gather{g.axes[1:], g.width, g.from + i*outer.from, g.to + i*outer.to}
		if n := min(step, outer.n-i); n > 1 {
			part.axes = append([]axis{{n, outer.from, outer.to}}, part.axes...)
		}
		part.Split(maxBytes, visit)
	}
}

// Via returns g with packed memory as its destination, and the copies that lead from there to the real one.
func (g Gather) Via() (packed Gather, copies []Copy) {
	packed = Gather{axes: slices.Clone(g.axes), width: g.width, from: g.from}
	shape, strides := []int64{g.width}, []int64{1}
	for i, a := range slices.Backward(g.axes) {
		packed.axes[i].to = Elements(shape)
		shape, strides = slices.Insert(shape, 0, a.n), slices.Insert(strides, 0, a.to)
	}
	bytes := Entry{Info: Info{DType: U8}}
	_ = bytes.EachCopy(&Piece{Box: Whole(shape)}, Whole(shape), strides, func(c Copy) { // bytes are whole blocks
		c.To.Off += g.to
		copies = append(copies, c)
	})
	return packed, copies
}

// Run copies the elements.
func (g Gather) Run(dst, scratch []byte) {
	axes := append([]axis{{n: 1}, {n: 1}}, g.axes...)
	last := len(axes) - 1
	// The two innermost loops take the axis that is fastest in the destination, and the one that is fastest in the source.
	for i, a := range axes[:last] {
		if a.from > 0 && (a.from < axes[last-1].from || axes[last-1].from == 0) {
			axes[i], axes[last-1] = axes[last-1], a
		}
	}
	copyPlane := planeCopiers[g.width]
	if axes[last].from == g.width && axes[last].to == g.width {
		copyPlane = copyRows
	}
	var walk func(d int, to, from int64)
	walk = func(d int, to, from int64) {
		if d == last-1 {
			copyPlane(dst[to:], scratch[from:], axes[d], axes[last])
			return
		}
		for i := range axes[d].n {
			walk(d+1, to+i*axes[d].to, from+i*axes[d].from)
		}
	}
	walk(0, g.to, g.from)
}

// planeCopiers has a function for each width of element that a strided piece can have.
var planeCopiers = map[int64]func(dst, src []byte, rows, columns axis){
	1: copyTiles[[1]byte], 2: copyTiles[[2]byte], 4: copyTiles[[4]byte], 8: copyTiles[[8]byte], 16: copyTiles[[16]byte],
}

func copyRows(dst, src []byte, rows, columns axis) {
	size := columns.n * columns.to
	for i := range rows.n {
		copy(dst[i*rows.to:][:size], src[i*rows.from:][:size])
	}
}

// copyTiles works on small squares, so that both sides stay in the processor's cache.
func copyTiles[Element any](dst, src []byte, rows, columns axis) {
	const side = 32
	width := int64(unsafe.Sizeof(*new(Element)))
	// These check the bounds for the loops.
	_, _ = dst[(rows.n-1)*rows.to+(columns.n-1)*columns.to+width-1], src[(rows.n-1)*rows.from+(columns.n-1)*columns.from+width-1]
	for top := int64(0); top < rows.n; top += side {
		for left := int64(0); left < columns.n; left += side {
			for row := top; row < min(top+side, rows.n); row++ {
				to, from := unsafe.Pointer(&dst[row*rows.to+left*columns.to]), unsafe.Pointer(&src[row*rows.from+left*columns.from])
				for i := range min(side, columns.n-left) {
					*(*Element)(unsafe.Add(to, i*columns.to)) = *(*Element)(unsafe.Add(from, i*columns.from))
				}
			}
		}
	}
}
