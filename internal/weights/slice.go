package weights

import (
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/aio"
)

// A Slice is the indices from Start up to End along one dimension. Each format has a public twin.
type Slice struct {
	Dim        int
	Start, End int64
}

func (e *Entry) checkSlice(s Slice) error {
	if s.Dim < 0 || s.Dim >= len(e.Shape) || s.Start < 0 || s.Start > s.End || s.End > e.Shape[s.Dim] {
		return fmt.Errorf("the slice %+v is not within its shape %v", s, e.Shape)
	}
	return nil
}

// cut returns the shape and the bytes of a slice of e, or of all of it for nil.
func (e *Entry) cut(s *Slice) ([]int64, aio.Rows, error) {
	whole := aio.Rows{Off: e.Off, Size: e.Size, Count: 1}
	if s == nil {
		return e.Shape, whole, nil
	}
	if err := e.checkSlice(*s); err != nil {
		return nil, aio.Rows{}, err
	}
	shape := slices.Clone(e.Shape)
	shape[s.Dim] = s.End - s.Start
	switch {
	case shape[s.Dim] == e.Shape[s.Dim]:
		return shape, whole, nil
	case e.Size == 0 || s.Start == s.End:
		return shape, aio.Rows{Off: e.Off}, nil
	}
	inner := int64(1)
	for _, n := range e.Shape[s.Dim+1:] {
		inner *= n
	}
	var bytes [3]int64
	for i, indices := range [...]int64{s.Start, s.End, e.Shape[s.Dim]} {
		if indices*inner%e.Block.Elems != 0 {
			return nil, aio.Rows{}, fmt.Errorf("the slice %+v begins or ends within a byte or a block. Its elements are stored %d at a time, so cut it only between blocks", *s, e.Block.Elems)
		}
		bytes[i] = indices * inner / e.Block.Elems * e.Block.Bytes
	}
	start, end, stride := bytes[0], bytes[1], bytes[2]
	return shape, aio.Rows{Off: e.Off + start, Size: end - start, Stride: stride, Count: e.Size / stride}, nil
}

// Shard returns one rank's slice of a shape, as the formats' functions of that name say.
func Shard(shape []int64, dim, rank, world int) (*Slice, error) {
	if rank < 0 || rank >= world {
		return nil, fmt.Errorf("there is no rank %d in a world of %d", rank, world)
	}
	if dim < 0 {
		dim += len(shape)
	}
	if dim < 0 || dim >= len(shape) {
		return nil, nil
	}
	each, extra := shape[dim]/int64(world), shape[dim]%int64(world)
	start := func(r int64) int64 { return r*each + min(r, extra) }
	return &Slice{dim, start(int64(rank)), start(int64(rank) + 1)}, nil
}
