package tensor

import (
	"cmp"
	"fmt"
	"slices"
)

// An Entry is a stored tensor as the loader sees it. A format's whole job is to produce entries.
type Entry struct {
	Info
	Pieces []Piece // they cover the shape exactly once; most tensors have one
}

// A Piece is a box of an entry, which lies in one of the model's files. The format has checked that it lies within
// that file.
type Piece struct {
	Box
	File      int   // its index among the model's files
	Off, Size int64 // from its first element to the end of its last
	// Strides is nil if the piece lies packed. Otherwise it has the distance from each index of a dimension to the next, in any
	// order, and perhaps 0. They count the type's blocks, which lie along the last dimension. Such a piece has no Sums.
	Strides []int64
	Sums    Sums
	Storage *Storage // in place of Sums; nil for none
}

// A Storage is bytes of a file that have one checksum together, as a zip entry does. The pieces within it share the pointer.
type Storage struct {
	Off, Size int64
	CRC32     uint32 // with the IEEE polynomial
}

// Sums are the CRC32C of each block of a piece. The zero Sums are none.
type Sums struct {
	BlockBytes int64
	Blocks     []uint32
}

// CheckPieces reports the first gap or overlap in an entry whose size is known not to overflow, and any piece that no
// load could place. nameOf gives the name of a file.
func (e *Entry) CheckPieces(nameOf func(file int) string) error {
	describe := func(p *Piece) string { return fmt.Sprintf("%v in %s", p.Box, nameOf(p.File)) }
	var filled []*Piece
	for i := range e.Pieces {
		p := &e.Pieces[i]
		if !p.Within(e.Shape) {
			return fmt.Errorf("the piece %s is not within its shape %v", describe(p), e.Shape)
		}
		if p.Size > 0 {
			filled = append(filled, p)
		}
	}
	if a, b := overlapping(filled); a != nil {
		return fmt.Errorf("the piece %s overlaps the piece %s", describe(a), describe(b))
	}
	var covered int64
	for _, p := range filled {
		covered += Elements(p.Shape)
	}
	if all := Elements(e.Shape); covered < all {
		return fmt.Errorf("its pieces leave a gap: they have %d of the %d elements of its shape %v", covered, all, e.Shape)
	}
	blockElements, _ := e.DType.Block()
	for i := 0; i < len(filled) && blockElements > 1; i++ {
		if err := e.EachCopy(filled[i], Whole(e.Shape), nil, func(Copy) {}); err != nil {
			return fmt.Errorf("the piece %s: %w", describe(filled[i]), err)
		}
	}
	return nil
}

// overlapping sweeps along the dimension in which the pieces are thinnest, where few lie side by side.
func overlapping(pieces []*Piece) (a, b *Piece) {
	if len(pieces) < 2 {
		return nil, nil
	}
	if len(pieces[0].Shape) == 0 {
		return pieces[0], pieces[1]
	}
	var dim int
	var mostCuts int64
	for d, n := range pieces[0].Shape {
		last := slices.MaxFunc(pieces, func(a, b *Piece) int { return cmp.Compare(a.Start[d], b.Start[d]) })
		if cuts := last.Start[d] / n; cuts > mostCuts {
			dim, mostCuts = d, cuts
		}
	}
	slices.SortStableFunc(pieces, func(a, b *Piece) int { return cmp.Compare(a.Start[dim], b.Start[dim]) })
	for i, a := range pieces {
		for _, b := range pieces[i+1:] {
			if b.Start[dim] >= a.Start[dim]+a.Shape[dim] {
				break
			}
			if a.Meets(b.Box) {
				return a, b
			}
		}
	}
	return nil, nil
}
