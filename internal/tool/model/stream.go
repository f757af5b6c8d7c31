package model

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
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
	Info // of the whole entry
	Box  weights.Box
}

// Whole returns all of each entry.
func (c *Contents) Whole() []Share {
	shares := make([]Share, len(c.Entries))
	for i, e := range c.Entries {
		shares[i] = Share{e.Info, weights.Box{Start: make([]int64, len(e.Shape)), Shape: e.Shape}}
	}
	return shares
}

// eachPart cuts a share into boxes of about partBytes, whose packed bytes follow each other in the share's.
func (s Share) eachPart(visit func([]weights.Slice)) {
	var cuts []weights.Slice
	bytes := float64(s.Bytes)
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

var errChanged = errors.New("the model has changed since its headers were read")

// Stream yields the bytes of shares, which are in the order of the entries, a batch at a time. Each batch lasts until
// the next is asked for. Where there are checksums it verifies every byte.
func (c *Contents) Stream(ctx context.Context, to target.Target, shares []Share, o Options) iter.Seq2[[]target.Data, error] {
	parts, order := make(map[string][]weights.Part, len(shares)), []string(nil)
	infos := make(map[string]Info, len(shares))
	for _, s := range shares {
		infos[s.Name] = s.Info
		s.eachPart(func(cuts []weights.Slice) {
			name := s.Name
			if n := len(parts[s.Name]); n > 0 {
				name += "\x00" + strconv.Itoa(n)
			}
			parts[s.Name], order = append(parts[s.Name], weights.Part{Name: name, More: cuts}), append(order, name)
		})
	}
	o.filter = func(t Info) bool { return parts[t.Name] != nil }
	o.parts = func(t Info) ([]weights.Part, error) {
		if seen := infos[t.Name]; seen.Type != t.Type || !slices.Equal(seen.Shape, t.Shape) {
			return nil, errChanged
		}
		return parts[t.Name], nil
	}
	o.ReadAheadBytes = readAheadBytes
	if c.Checksums {
		o.Verify = weights.VerifyAll
	}
	return inBatches(c.Tensors(ctx, to, o), order)
}

func inBatches(tensors iter.Seq2[OwnedTensor, error], order []string) iter.Seq2[[]target.Data, error] {
	return func(yield func([]target.Data, error) bool) {
		var b batch
		defer func() { _ = b.free() }() // any is left only if the stream has been cut short
		for t, err := range tensors {
			if err == nil {
				b.add(t)
				if len(order) == 0 || order[0] != t.Name {
					err = fmt.Errorf("tensor %q: %w", weights.Clip(t.Name), errChanged)
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			order = order[1:]
			if b.bytes < batchBytes && len(b.data) < batchParts && len(order) > 0 {
				continue
			}
			if !yield(b.data, nil) {
				return
			}
			if err := b.free(); err != nil {
				yield(nil, err)
				return
			}
		}
		if len(order) > 0 {
			yield(nil, errChanged)
		}
	}
}

type batch struct {
	data  []target.Data
	frees []func() error
	bytes int64
}

func (b *batch) add(t OwnedTensor) {
	b.data, b.frees = append(b.data, t.Data), append(b.frees, t.Free)
	b.bytes += t.Bytes
}

func (b *batch) free() (err error) {
	for _, free := range b.frees {
		err = errors.Join(err, free())
	}
	*b = batch{}
	return err
}
