package weights

import (
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/target"
)

// Sums are the CRC32C of each block of a piece. The zero Sums are none.
type Sums struct {
	BlockBytes int64
	Blocks     []uint32
}

// A Verify says how much of a load is compared with its checksums. Package safetensors has a public twin.
type Verify int

// The choices.
const (
	VerifyAuto Verify = iota
	VerifyAll
	VerifyNone
)

// ErrChecksum matches the error of bytes that differ from their checksum.
var ErrChecksum = errors.New("checksum mismatch")

// maxScratchBytes bounds what is read at once only to be summed.
const maxScratchBytes = 4 * stepBytes

func (p *Piece) grid() crc.Grid {
	return crc.Grid{Off: p.Off, Size: p.Size, BlockBytes: p.Sums.BlockBytes}
}

func (s *span) hasSums() bool { return s.piece != nil && s.piece.Sums.Blocks != nil }

// beginSums has a span summed as it is read, unless no block could come out whole.
func (r *reader) beginSums(s *span) {
	if !s.hasSums() || r.opts.Verify == VerifyNone {
		return
	}
	blocks, _ := s.piece.grid().Around(s.rows.Off, s.end()-s.rows.Off)
	_, shortest := blocks.Block(blocks.Count() - 1)
	if r.opts.Verify == VerifyAll || s.rows.Size >= shortest {
		s.sums = crc.NewBlocks(blocks)
	}
}

// verify compares spans that have arrived with their checksums. Their objects are still open.
func (r *reader) verify(spans []*span) error {
	if r.opts.Verify == VerifyAll {
		if err := r.completeBlocks(spans); err != nil {
			return err
		}
	}
	for _, s := range spans {
		if err := r.compare(s); err != nil {
			return err
		}
		s.sums = nil
	}
	return nil
}

// compare reports the span's first damaged block.
func (r *reader) compare(s *span) error {
	w := &r.wants[s.want]
	_, first := s.piece.grid().Around(s.rows.Off, 1)
	var compared int64
	var damage error
	for i := range s.sums.Count() {
		sum, whole := s.sums.Sum(i)
		if !whole {
			continue
		}
		off, size := s.sums.Block(i)
		compared += size
		if stored := s.piece.Sums.Blocks[first+i]; sum != stored && damage == nil {
			damage = fmt.Errorf("tensor %q is damaged: the %d bytes at offset %d of %s have the CRC32C %08x, and were saved with %08x: %w",
				Clip(r.src.Entries[w.Entry].Name), size, off, r.src.Objects[s.object].name, sum, stored, ErrChecksum)
		}
	}
	w.Unverified -= min(compared, s.size())
	if damage == nil || r.opts.OnDamage == nil {
		return damage
	}
	e := &r.src.Entries[w.Entry]
	return r.opts.OnDamage(Tensor{Entry: w.Entry, Name: e.Name, Shape: e.Shape}, damage)
}

// surroundings returns the bytes that the span lacks of the blocks that it touches.
func (s *span) surroundings() [3]aio.Rows {
	rows, end := s.rows, s.end()
	return [...]aio.Rows{
		{Off: s.sums.Off, Size: rows.Off - s.sums.Off, Count: 1},
		{Off: rows.Off + rows.Size, Size: max(rows.Stride-rows.Size, 0), Stride: rows.Stride, Count: rows.Count - 1},
		{Off: end, Size: s.sums.Off + s.sums.Size - end, Count: 1},
	}
}

// completeBlocks reads the spans' surroundings into their sums. So the bytes that are verified are the very
// ones that were delivered.
func (r *reader) completeBlocks(spans []*span) error {
	var reads []target.Read
	var bytes int64
	for _, s := range spans {
		for _, rows := range s.surroundings() {
			for c := (cursor{}); c.at < rows.Size*rows.Count; {
				next := c.next(rows)
				if bytes+next.size() > maxScratchBytes || len(reads) == maxJobSteps {
					if err := r.readAndDrop(reads, bytes); err != nil {
						return err
					}
					reads, bytes = reads[:0], 0
				}
				reads = append(reads, target.Read{File: r.files[s.object], Rows: next.rows, Shared: true, Extra: track.Extra{Sums: s.sums}})
				bytes += next.size()
			}
		}
	}
	return r.readAndDrop(reads, bytes)
}

func (r *reader) readAndDrop(reads []target.Read, bytes int64) error {
	if len(reads) == 0 {
		return nil
	}
	if int64(len(r.scratch)) < bytes {
		r.scratch = hostmem.Aligned(int(min(2*bytes, maxScratchBytes)))
	}
	room := r.scratch
	for i := range reads {
		n := reads[i].Rows.Size * reads[i].Rows.Count
		reads[i].Into.Host, room = room[:n], room[n:]
	}
	_, err := r.await(r.to.StartRead(r.ctx, reads...))
	return err
}
