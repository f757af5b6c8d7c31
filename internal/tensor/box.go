package tensor

import (
	"fmt"
	"slices"
)

// MaxDimensions is the most that a tensor can have.
const MaxDimensions = 1024

// A Box is the part of a tensor that has Shape, and whose first element has the indices Start.
type Box struct{ Start, Shape []int64 }

func (b Box) String() string { return fmt.Sprintf("%v at %v", b.Shape, b.Start) }

// Within reports whether b is a part of a tensor of that shape.
func (b Box) Within(shape []int64) bool {
	if len(b.Start) != len(shape) || len(b.Shape) != len(shape) {
		return false
	}
	for d, n := range shape {
		if b.Start[d] < 0 || b.Shape[d] < 0 || b.Start[d] > n || b.Shape[d] > n-b.Start[d] {
			return false
		}
	}
	return true
}

// Meets reports whether two boxes have an element in common.
func (b Box) Meets(other Box) bool {
	for d := range b.Shape {
		if max(b.Start[d], other.Start[d]) >= min(b.Start[d]+b.Shape[d], other.Start[d]+other.Shape[d]) {
			return false
		}
	}
	return true
}

// Common returns what two boxes that meet have in common.
func (b Box) Common(other Box) Box {
	c := Box{make([]int64, len(b.Shape)), make([]int64, len(b.Shape))}
	for d := range b.Shape {
		c.Start[d] = max(b.Start[d], other.Start[d])
		c.Shape[d] = min(b.Start[d]+b.Shape[d], other.Start[d]+other.Shape[d]) - c.Start[d]
	}
	return c
}

// origin is shared by all whole boxes, and only read.
var origin [MaxDimensions]int64

// Whole returns all of a tensor as a box, which is not to be changed.
func Whole(shape []int64) Box { return Box{origin[:len(shape):len(shape)], shape} }

// Elements returns their number in a tensor whose size is known not to overflow.
func Elements(shape []int64) int64 {
	total := int64(1)
	for _, n := range shape {
		total *= n
	}
	return total
}

// A Slice is the indices from Start up to End, which is not included, along one dimension of a tensor.
type Slice struct {
	Dim        int
	Start, End int64
}

// Cut returns the box that some slices, each of another dimension, leave of a tensor.
func Cut(shape []int64, cuts ...Slice) (Box, error) {
	if len(cuts) == 0 {
		return Whole(shape), nil
	}
	b := Box{make([]int64, len(shape)), slices.Clone(shape)}
	for i, s := range cuts {
		if s.Dim < 0 || s.Dim >= len(shape) || s.Start < 0 || s.Start > s.End || s.End > shape[s.Dim] {
			return b, fmt.Errorf("the slice %+v is not within its shape %v", s, shape)
		}
		if slices.ContainsFunc(cuts[:i], func(other Slice) bool { return other.Dim == s.Dim }) {
			return b, fmt.Errorf("a part has two slices of dimension %d", s.Dim)
		}
		b.Start[s.Dim], b.Shape[s.Dim] = s.Start, s.End-s.Start
	}
	return b, nil
}

// Shard returns one rank's slice of a shape, as torch.tensor_split cuts it, or nil if it has no such dimension.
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
