package weights

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/track"
)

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

func (b Box) meets(other Box) bool {
	for d := range b.Shape {
		if max(b.Start[d], other.Start[d]) >= min(b.Start[d]+b.Shape[d], other.Start[d]+other.Shape[d]) {
			return false
		}
	}
	return true
}

// common returns what two boxes that meet have in common.
func (b Box) common(other Box) Box {
	c := Box{make([]int64, len(b.Shape)), make([]int64, len(b.Shape))}
	for d := range b.Shape {
		c.Start[d] = max(b.Start[d], other.Start[d])
		c.Shape[d] = min(b.Start[d]+b.Shape[d], other.Start[d]+other.Shape[d]) - c.Start[d]
	}
	return c
}

// indexOf returns the row-major place in b of one of its elements.
func (b Box) indexOf(element []int64) (index int64) {
	for d, n := range b.Shape {
		index = index*n + element[d] - b.Start[d]
	}
	return index
}

func product(shape []int64) int64 {
	total := int64(1)
	for _, n := range shape {
		total *= n
	}
	return total
}

// A Piece is a box of an entry, which lies packed in an object.
type Piece struct {
	Box
	Object    int
	Off, Size int64
	Sums      Sums
}

// CheckPieces reports the first gap or overlap in an entry whose size is known not to overflow, and any piece that no
// load could place.
func (e *Entry) CheckPieces(objects []*Object) error {
	describe := func(p *Piece) string { return fmt.Sprintf("%v in %s", p.Box, objects[p.Object].name) }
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
		covered += product(p.Shape)
	}
	if all := product(e.Shape); covered < all {
		return fmt.Errorf("its pieces leave a gap: they have %d of the %d elements of its shape %v", covered, all, e.Shape)
	}
	for i := 0; i < len(filled) && e.Block.Elems > 1; i++ {
		if err := e.eachSpan(filled[i], wholeBox(e.Shape), func(span) {}); err != nil {
			return fmt.Errorf("the piece %s: %w", describe(filled[i]), err)
		}
	}
	return nil
}

func wholeBox(shape []int64) Box { return Box{make([]int64, len(shape)), shape} }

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
			if a.meets(b.Box) {
				return a, b
			}
		}
	}
	return nil, nil
}

var errWithinBlock = errors.New("it begins or ends within a byte or a block")

// eachSpan visits the reads that bring what p has of the box wanted. Nearly always there is one, or none.
func (e *Entry) eachSpan(p *Piece, wanted Box, visit func(span)) error {
	if !p.meets(wanted) {
		return nil
	}
	part := p.common(wanted)
	// The dimensions before this one are walked. The others make evenly spaced rows, in the file and in memory.
	walked := max(evenFrom(part.Shape, p.Shape), evenFrom(part.Shape, wanted.Shape))
	from, to := rowsOf(part.Shape, p.Shape, walked), rowsOf(part.Shape, wanted.Shape, walked)
	whole := true
	bytes := func(elements int64) int64 {
		whole = whole && elements%e.Block.Elems == 0
		return elements / e.Block.Elems * e.Block.Bytes
	}
	s := span{piece: p, object: p.Object, rows: aio.Rows{Size: bytes(from.Size), Stride: bytes(from.Stride), Count: from.Count}}
	if to.Count > 1 {
		s.landing = track.Spacing{Size: bytes(to.Size), Stride: bytes(to.Stride)}
	}
	first := slices.Clone(part.Start)
	for i := range product(part.Shape[:walked]) {
		for d := walked - 1; d >= 0; d-- {
			first[d], i = part.Start[d]+i%part.Shape[d], i/part.Shape[d]
		}
		s.rows.Off, s.at = p.Off+bytes(p.indexOf(first)), bytes(wanted.indexOf(first))
		if !whole {
			return fmt.Errorf("%w. Its elements are stored %d at a time, so cut it only between blocks", errWithinBlock, e.Block.Elems)
		}
		visit(s)
	}
	return nil
}

// lastCut returns the last dimension before end in which part is less than all, or 0.
func lastCut(part, all []int64, end int) int {
	for d := end - 1; d > 0; d-- {
		if part[d] < all[d] {
			return d
		}
	}
	return 0
}

// evenFrom returns the first dimension from which on a part is evenly spaced rows of a packed tensor.
func evenFrom(part, all []int64) int { return lastCut(part, all, lastCut(part, all, len(all))) }

// rowsOf returns those rows, in elements, for one index in each of the walked dimensions.
func rowsOf(part, all []int64, walked int) aio.Rows {
	cut := max(lastCut(part, all, len(all)), walked)
	rows := aio.Rows{Size: product(part[cut:]), Count: product(part[walked:cut])}
	if rows.Count > 1 {
		rows.Stride = product(all[cut:])
	}
	return rows
}
