package checkpoint

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Piece is a box of a tensor. It has the tensor's name and type, and a shape and packed bytes of its own. A rank may have
// any number of pieces of one tensor.
type Piece struct {
	weights.Tensor
	// FullShape is that of the tensor, and Start the indices in it of the piece's first element. Both are nil for a
	// whole tensor.
	FullShape, Start []int64
	// Replicated says that several ranks pass this same piece to the save. It is stored once, and the save fails if their
	// bytes differ.
	Replicated bool
	// Group lists the ranks that pass a Replicated piece, such as a data parallel group, in any order. Nil means all.
	Group []int
}

// Cut returns, without Data, one rank's piece of a tensor that is cut as [weights.Shard] cuts it. A tensor without that
// dimension is Replicated.
func Cut(whole weights.Info, dim, rank, world int) (Piece, error) {
	s, err := tensor.Shard(whole.Shape, dim, rank, world)
	if err != nil {
		return Piece{}, fmt.Errorf("checkpoint: cut tensor %q: %w: %w", tensor.Clip(whole.Name), err, fs.ErrInvalid)
	}
	p := Piece{Tensor: weights.Tensor{Info: whole}, Replicated: s == nil}
	if s != nil {
		p.FullShape, p.Shape, p.Start = slices.Clone(whole.Shape), slices.Clone(whole.Shape), make([]int64, len(whole.Shape))
		p.Start[s.Dim], p.Shape[s.Dim] = s.Start, s.End-s.Start
	}
	return p, nil
}

// Flat returns the pieces that make up the elements from start up to end of a flattened tensor, as ZeRO and Megatron's
// distributed optimizer hold them. data is the memory of just those elements, and each piece gets its part of it. For the zero
// Data, the pieces have none. There are fewer than two for each dimension.
func Flat(whole weights.Info, start, end int64, data weights.Data) (pieces []Piece, err error) {
	defer func() {
		if err != nil {
			pieces, err = nil, fmt.Errorf("checkpoint: elements %d to %d of tensor %q: %w: %w", start, end, tensor.Clip(whole.Name), err, fs.ErrInvalid)
		}
	}()
	if _, err := tensor.ByteSize(whole.DType, whole.Shape); err != nil {
		return nil, err
	}
	if start < 0 || start > end || end > tensor.Elements(whole.Shape) {
		return nil, fmt.Errorf("they are not within its shape %v", whole.Shape)
	}
	memory := tensor.Memory(data)
	if size, err := tensor.ByteSize(whole.DType, []int64{end - start}); err != nil {
		return nil, err
	} else if memory.Given() && (memory.Len() != size || data.Strides != nil) {
		return nil, fmt.Errorf("they need %d packed bytes, and the memory has %d", size, memory.Len())
	}
	for at, off := start, int64(0); at < end; {
		box := largestBox(whole.Shape, at, end)
		p := Piece{FullShape: slices.Clone(whole.Shape), Start: box.Start}
		p.Info = weights.Info{Name: whole.Name, DType: whole.DType, Shape: box.Shape}
		size, err := tensor.ByteSize(p.DType, p.Shape)
		if err != nil {
			return nil, err
		}
		if memory.Given() {
			part, err := memory.Slice(off, size)
			if err != nil {
				return nil, err
			}
			p.Data = tensor.Packed(part)
		}
		pieces, at, off = append(pieces, p), at+tensor.Elements(box.Shape), off+size
	}
	return pieces, nil
}

// largestBox returns the largest box of consecutive elements that begins with the element at and ends before end.
func largestBox(shape []int64, at, end int64) tensor.Box {
	box := tensor.Box{Start: make([]int64, len(shape)), Shape: slices.Clone(shape)}
	for d, n := range shape {
		inner := tensor.Elements(shape[d+1:])
		box.Start[d], box.Shape[d] = at/inner%n, 1
		if at%inner == 0 && end-at >= inner {
			box.Shape[d] = min(n-box.Start[d], (end-at)/inner)
			break
		}
	}
	return box
}

// place returns where p lies, and the tensor's shape.
func (p *Piece) place() (box tensor.Box, full []int64, err error) {
	box, full = tensor.Box{Start: p.Start, Shape: p.Shape}, p.FullShape
	if p.Start == nil && full == nil {
		box.Start, full = make([]int64, len(p.Shape)), p.Shape
	}
	if !box.Within(full) {
		return box, nil, fmt.Errorf("tensor %q: a piece with the Shape %v and the Start %v is not within the FullShape %v: %w",
			tensor.Clip(p.Name), p.Shape, box.Start, full, fs.ErrInvalid)
	}
	if _, err := tensor.ByteSize(p.DType, full); err != nil {
		return box, nil, fmt.Errorf("tensor %q: %w: %w", tensor.Clip(p.Name), err, fs.ErrInvalid)
	}
	return box, full, nil
}
