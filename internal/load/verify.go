package load

import (
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A check is blocks of one piece, which are summed as they are read and compared once their tensor has arrived.
type check struct {
	piece *tensor.Piece
	first int64 // the index in the piece of the first block of sums
	sums  *crc.Blocks
	bytes int64 // that the reads add to sums
}

// dropAll is the keep of a read that only completes blocks.
var dropAll = &track.Rows{}

// addVerified adds r, and whatever else it takes to read the whole of each block that r touches. So the bytes that are
// summed are the very ones that are delivered.
func (p *Plan) addVerified(r read, piece *tensor.Piece) {
	rows, before := r.rows, p.readBytes
	grid := crc.Grid{Off: piece.Off, Size: piece.Size, BlockBytes: piece.Sums.BlockBytes}
	blocks, first := grid.Around(rows.Off, endOf(rows)-rows.Off)
	r.sums = crc.NewBlocks(blocks)
	switch gap := rows.Stride - rows.Size; {
	case blocks.Size == bytesOf(rows):
		p.add(r)
	case rows.Size < track.WideRowBytes && gap <= grid.BlockBytes && !p.rules.ExactReads:
		// The gaps are needed too, and one long read sums much faster than many short ones.
		r.rows, r.keep = aio.Rows{Off: blocks.Off, Size: blocks.Size, Count: 1}, new(track.Rows(rows))
		r.shared = r.shared || rows.Count > 1
		p.add(r)
	default:
		p.addWithEdges(r, blocks)
	}
	t := &p.Tensors[r.tensor]
	t.checks = append(t.checks, check{piece, first, r.sums, p.readBytes - before})
}

// addWithEdges adds r as it is, and reads of their own for the rest of the blocks in which its rows begin and end.
func (p *Plan) addWithEdges(r read, blocks crc.Grid) {
	addEdge := func(rows aio.Rows) {
		if bytesOf(rows) > 0 {
			p.add(read{tensor: r.tensor, file: r.file, rows: rows, shared: p.oneOfMany, keep: dropAll, sums: r.sums})
		}
	}
	between := func(from, to int64) aio.Rows { return aio.Rows{Off: from, Size: to - from, Count: 1} }
	rows := r.rows
	addEdge(between(blocks.Off, rows.Off))
	p.add(r)
	if gap := rows.Stride - rows.Size; gap <= blocks.BlockBytes {
		addEdge(aio.Rows{Off: rows.Off + rows.Size, Size: gap, Stride: rows.Stride, Count: rows.Count - 1})
	} else {
		for next := rows.Off + rows.Stride; next < endOf(rows); next += rows.Stride {
			ending, _ := blocks.Around(next-gap-1, 1)
			beginning, _ := blocks.Around(next, 1)
			addEdge(between(next-gap, ending.Off+ending.Size))
			addEdge(between(beginning.Off, next))
		}
	}
	addEdge(between(endOf(rows), blocks.Off+blocks.Size))
}

// verify compares a tensor that has arrived with its checksums.
func (r *reader) verify(t *Selected) error {
	var reported *tensor.Piece // the checks of a piece follow each other
	for _, c := range t.checks {
		if c.piece == reported {
			continue
		}
		err := c.compare(t.Entry.Name, r.Files[c.piece.File].Name())
		if errors.Is(err, tensor.ErrChecksum) && r.OnDamage != nil {
			r.damaged[c.piece.File] = true
			err, reported = r.OnDamage(t.Entry, err), c.piece
		}
		if err != nil {
			return err
		}
	}
	t.checks = nil
	return r.verifyStorages(t)
}

// compare reports the first damaged block.
func (c check) compare(name, file string) error {
	var compared int64
	for i := range c.sums.Count() {
		sum, whole := c.sums.Sum(i)
		if !whole {
			continue // it lies in a gap between two rows
		}
		off, size := c.sums.Block(i)
		compared += size
		if stored := c.piece.Sums.Blocks[c.first+i]; sum != stored {
			return fmt.Errorf("tensor %q is damaged: the %d bytes at offset %d of %s have the CRC32C %08x, and were saved with %08x: %w",
				tensor.Clip(name), size, off, file, sum, stored, tensor.ErrChecksum)
		}
	}
	if compared != c.bytes {
		return fmt.Errorf("tensor %q: %d bytes of %s were read without being summed", tensor.Clip(name), c.bytes-compared, file)
	}
	return nil
}
