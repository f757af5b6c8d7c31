package checkpoint

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Piece is what one rank has of a tensor. It has the tensor's name and type, and a shape and packed bytes of its own.
// A rank has one piece of a tensor at most.
type Piece struct {
	safetensors.Tensor
	// FullShape is that of the tensor, and Start the indices in it of the piece's first element. Both are nil for a
	// whole tensor.
	FullShape, Start []int64
	// Replicated says that every rank passes this same piece to the save, and one of them stores it. Of a piece that
	// only some ranks share, one passes it and the others leave it out.
	Replicated bool
}

// Cut returns, without Data, one rank's piece of a tensor that is cut as [safetensors.Shard] cuts it. A tensor
// without that dimension is Replicated.
func Cut(whole safetensors.Info, dim, rank, world int) (Piece, error) {
	s, err := tensor.Shard(whole.Shape, dim, rank, world)
	if err != nil {
		return Piece{}, fmt.Errorf("checkpoint: cut tensor %q: %w: %w", tensor.Clip(whole.Name), err, fs.ErrInvalid)
	}
	p := Piece{Tensor: safetensors.Tensor{Info: whole}, Replicated: s == nil}
	if s != nil {
		p.FullShape, p.Shape, p.Start = slices.Clone(whole.Shape), slices.Clone(whole.Shape), make([]int64, len(whole.Shape))
		p.Start[s.Dim], p.Shape[s.Dim] = s.Start, s.End-s.Start
	}
	return p, nil
}

// place returns where p lies, and the tensor's shape.
func (p *Piece) place() (start, full []int64, err error) {
	start, full = p.Start, p.FullShape
	if start == nil && full == nil {
		start, full = make([]int64, len(p.Shape)), p.Shape
	}
	if !(tensor.Box{Start: start, Shape: p.Shape}).Within(full) {
		return nil, nil, fmt.Errorf("tensor %q: a piece with the Shape %v and the Start %v is not within the FullShape %v: %w",
			tensor.Clip(p.Name), p.Shape, start, full, fs.ErrInvalid)
	}
	return start, full, nil
}
