// Package model passes a whole model through bounded memory, for the commands verify, warm and convert.
package model

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
)

// These bound the memory of a stream, whatever the size of its tensors.
const (
	partBytes      = 16 << 20
	batchBytes     = 64 << 20
	batchParts     = 8192
	readAheadBytes = 128 << 20
)

// A Share is a box of one of a model's entries.
type Share struct {
	weights.Info // of the whole entry
	Box          tensor.Box
	OnHost       bool // whatever the handle's memory
}

// partSeparator comes before the number in the names of a share's later parts.
const partSeparator = "\x00"

// Whole returns all of each tensor.
func Whole(entries []weights.Entry) []Share {
	shares := make([]Share, len(entries))
	for i, e := range entries {
		shares[i] = Share{Info: e.Info, Box: tensor.Box{Start: make([]int64, len(e.Shape)), Shape: e.Shape}}
	}
	return shares
}

// eachPart cuts a share into boxes of about partBytes, whose packed bytes follow each other in the share's.
func (s Share) eachPart(visit func([]weights.Slice)) {
	var cuts []weights.Slice
	bytes := float64(s.Size())
	for d, n := range s.Box.Shape {
		cuts = append(cuts, weights.Slice{Dim: d, Start: s.Box.Start[d], End: s.Box.Start[d] + n})
		bytes *= float64(n) / float64(max(s.Shape[d], 1))
	}
	var split func(d int, bytes float64)
	split = func(d int, bytes float64) {
		if bytes <= partBytes {
			visit(slices.Clone(cuts))
			return
		}
		all := cuts[d]
		each := bytes / float64(all.End-all.Start)
		// A power of two ends between the blocks of any type.
		step := int64(1)
		for float64(2*step)*each <= partBytes {
			step *= 2
		}
		for start := all.Start; start < all.End; start += step {
			cuts[d].Start, cuts[d].End = start, min(start+step, all.End)
			split(d+1, each*float64(cuts[d].End-start))
		}
		cuts[d] = all
	}
	split(0, bytes)
}

// Strictest returns the level that compares as much of a model as can be.
func Strictest(c *weights.Contents) weights.Verify {
	if c.Format == weights.PyTorch && c.Checksums { // only there does VerifyAll compare more
		return weights.VerifyAll
	}
	return weights.VerifyAuto
}

// Stream yields the bytes of shares, which are in the order of the source's tensors, a batch at a time. Each batch lasts until
// the next is asked for. It sets the Filter, Parts and ReadAheadBytes of opts.
func Stream(ctx context.Context, src *weights.Source, h weights.Handle, shares []Share, opts weights.LoadOptions) iter.Seq2[[]*weights.OwnedTensor, error] {
	parts := make(map[string][]weights.Part, len(shares))
	for _, s := range shares {
		s.eachPart(func(cuts []weights.Slice) {
			name := s.Name
			if n := len(parts[s.Name]); n > 0 {
				name += partSeparator + strconv.Itoa(n)
			}
			parts[s.Name] = append(parts[s.Name], weights.Part{Name: name, More: cuts, OnHost: s.OnHost})
		})
	}
	opts.Filter = func(t weights.Info) bool { return parts[t.Name] != nil }
	opts.Parts = func(t weights.Info) ([]weights.Part, error) { return parts[t.Name], nil }
	opts.ReadAheadBytes = readAheadBytes
	return inBatches(src.Tensors(ctx, h, &opts))
}

func inBatches(tensors iter.Seq2[*weights.OwnedTensor, error]) iter.Seq2[[]*weights.OwnedTensor, error] {
	return func(yield func([]*weights.OwnedTensor, error) bool) {
		var batch []*weights.OwnedTensor
		var bytes int64
		free := func() (err error) {
			for _, t := range batch {
				err = errors.Join(err, t.Free())
			}
			batch, bytes = nil, 0
			return err
		}
		defer func() { _ = free() }() // the stream has given its last word
		for t, err := range tensors {
			if err == nil {
				batch, bytes = append(batch, t), bytes+t.Size()
				if bytes < batchBytes && len(batch) < batchParts {
					continue
				}
				if !yield(batch, nil) {
					return
				}
				err = free()
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}
