package load

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A region is addresses that a tensor fills.
type region struct {
	start, end uintptr
	of         *Selected
}

// checkOverlaps looks at the caller's own memory. CUDA keeps the host's addresses apart from the GPU's.
func checkOverlaps(tensors []Selected) error {
	var spans []region
	for i := range tensors {
		if t := &tensors[i]; t.memory().Len() > 0 {
			start := hostmem.Address(t.Host)
			if t.GPU != nil {
				start = t.GPU.Ptr()
			}
			spans = append(spans, region{start, start + uintptr(t.memory().Len()), t})
		}
	}
	// Tensors with strides can share a span, each in the other's gaps.
	for group := range overlapping(spans) {
		var rows []region
		for _, span := range group {
			rows = span.appendRows(rows)
		}
		for clash := range overlapping(rows) {
			return fmt.Errorf("the memory given for tensor %q overlaps that for %q: %w", tensor.Clip(clash[1].of.Name), tensor.Clip(clash[0].of.Name), fs.ErrInvalid)
		}
	}
	return nil
}

// overlapping sorts regions, and yields each run of two or more that are linked by overlaps.
func overlapping(regions []region) iter.Seq[[]region] {
	slices.SortStableFunc(regions, func(a, b region) int { return cmp.Compare(a.start, b.start) })
	return func(yield func([]region) bool) {
		for len(regions) > 0 {
			n := 1
			for end := regions[0].end; n < len(regions) && regions[n].start < end; n++ {
				end = max(end, regions[n].end)
			}
			if n > 1 && !yield(regions[:n]) {
				return
			}
			regions = regions[n:]
		}
	}
}

// appendRows appends the parts of a tensor's span that are not gaps.
func (span region) appendRows(rows []region) []region {
	t := span.of
	whole := tensor.Piece{Box: tensor.Whole(t.Shape), Size: t.Bytes}
	// The plan has met any error already.
	_ = t.Entry.EachCopy(&whole, whole.Box, t.Strides, func(c tensor.Copy) {
		for i := range c.To.Count {
			start := span.start + uintptr(c.To.Off+i*c.To.Stride)
			rows = append(rows, region{start, start + uintptr(c.To.Size), t})
		}
	})
	return rows
}
