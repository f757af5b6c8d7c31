package weights

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

var errNoSums = errors.New("it has no checksums, and VerifyAll asks for them")

// likelySpans goes by the first entry, as the ranks of a job cut most tensors alike. With many, a load is of a slice.
func (src *Source) likelySpans() int {
	if len(src.Entries) == 0 {
		return 0
	}
	return len(src.Entries) * min(max(len(src.Entries[0].Pieces), 1), 8)
}

// addSpans gives w, which is to be the next want, its shape and size, and adds the spans that fill it.
func (c *choice) addSpans(w *want, e *Entry, p *Part) (err error) {
	first := len(c.spans)
	if e.Pieces == nil && len(p.More) == 0 {
		s := span{object: e.Object}
		w.Shape, s.rows, err = e.cut(p.Slice)
		c.add(w, s)
	} else {
		err = c.addPieces(w, e, p)
	}
	if len(c.spans) == first {
		c.add(w, span{object: e.Object})
	}
	unsummed := func(s span) bool { return s.missing > 0 && !s.hasSums() }
	if err == nil && c.opts.Verify == VerifyAll && slices.ContainsFunc(c.spans[first:], unsummed) {
		return errNoSums
	}
	return err
}

func (c *choice) add(w *want, s span) {
	s.want, s.missing = len(c.wants), s.size()
	w.bytes += s.size()
	c.scattered = c.scattered || len(c.spans) > 0 && s.object < c.spans[len(c.spans)-1].object
	c.spans = append(c.spans, s)
}

func (c *choice) addPieces(w *want, e *Entry, p *Part) error {
	wanted, err := e.box(p)
	if err != nil {
		return err
	}
	w.Shape = wanted.Shape
	pieces := e.Pieces
	if pieces == nil {
		pieces = []Piece{{Box: wholeBox(e.Shape), Object: e.Object, Off: e.Off, Size: e.Size}}
	}
	for i := range pieces {
		if err := e.eachSpan(&pieces[i], wanted, func(s span) { c.add(w, s) }); err != nil {
			return fmt.Errorf("the slice %v: %w", wanted, err)
		}
	}
	return nil
}

// box returns what a part's slices leave of e.
func (e *Entry) box(p *Part) (Box, error) {
	b, cuts := wholeBox(e.Shape), p.More
	if p.Slice != nil {
		cuts = append([]Slice{*p.Slice}, cuts...)
	}
	if len(cuts) > 0 {
		b.Shape = slices.Clone(b.Shape)
	}
	for i, s := range cuts {
		if err := e.checkSlice(s); err != nil {
			return b, err
		}
		if slices.ContainsFunc(cuts[:i], func(other Slice) bool { return other.Dim == s.Dim }) {
			return b, fmt.Errorf("a part has two slices of dimension %d", s.Dim)
		}
		b.Start[s.Dim], b.Shape[s.Dim] = s.Start, s.End-s.Start
	}
	return b, nil
}

// sortSpans puts them in the order of their bytes. Within one object they mostly are so already.
func (c *choice) sortSpans() {
	next := make([]int, len(c.src.Objects)+1)
	for i := range c.spans {
		next[c.spans[i].object+1]++
	}
	for object := range c.src.Objects {
		next[object+1] += next[object]
	}
	sorted := make([]span, len(c.spans))
	for _, s := range c.spans {
		sorted[next[s.object]] = s
		next[s.object]++
	}
	var start int
	for _, end := range next[:len(c.src.Objects)] {
		slices.SortFunc(sorted[start:end], func(a, b span) int { return cmp.Compare(a.rows.Off, b.rows.Off) })
		start = end
	}
	c.spans = sorted
}

// Direct reads of a smaller slice would fetch too much of the neighbouring ranks' slices with its ends.
const exclusiveBytes = 256 << 10

// isShared reports whether other ranks read the span's pages too. It takes a load with any slice for one rank's.
// The tensors that it loads whole are then the replicated ones, which every rank reads.
func (c *choice) isShared(s *span) bool {
	w := &c.wants[s.want]
	return c.sliced && (w.size() == c.src.Entries[w.Entry].Size || s.size() < exclusiveBytes)
}
