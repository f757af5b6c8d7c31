package load

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A storage has one checksum for all its bytes, so it can be compared only with reads that bring each of them exactly once.
// Those may belong to several tensors: the parts of an entry, or entries that are views of one buffer.

// A use is the reads that one tensor makes of a piece.
type use struct {
	tensor     int
	box        tensor.Box
	first, end int // among the plan's reads
}

// A cover is uses of one piece.
type cover struct {
	piece   *tensor.Piece
	uses    []use
	checked bool
}

// coverList collects the covers of a plan, in its order.
type coverList struct {
	all     []*cover
	partial map[*tensor.Piece]*cover
}

// add gives a use of a whole piece a cover of its own, so that a piece that is loaded twice is compared twice.
func (l *coverList) add(piece *tensor.Piece, u use) {
	whole := slices.Equal(u.box.Shape, piece.Shape)
	if c := l.partial[piece]; c != nil && !whole {
		c.uses = append(c.uses, u)
		return
	}
	c := &cover{piece: piece, uses: []use{u}}
	if l.all = append(l.all, c); !whole {
		l.partial[piece] = c
	}
}

// isExact reports whether a cover reads each byte of its piece once.
func (p *Plan) isExact(c *cover) bool {
	var bytes int64
	for _, u := range c.uses {
		for _, r := range p.reads[u.first:u.end] {
			bytes += bytesOf(r.rows)
		}
	}
	if bytes != c.piece.Size || len(c.uses) == 1 {
		return bytes == c.piece.Size
	}
	parts := tensor.Entry{Info: tensor.Info{DType: tensor.U8, Shape: c.piece.Shape}}
	for _, u := range c.uses {
		start := slices.Clone(u.box.Start)
		for d := range start {
			start[d] -= c.piece.Start[d]
		}
		parts.Pieces = append(parts.Pieces, tensor.Piece{Box: tensor.Box{Start: start, Shape: u.box.Shape}, Size: 1})
	}
	return p.Tensors[c.uses[0].tensor].Entry.Dense(c.piece) && parts.CheckPieces(func(int) string { return "" }) == nil
}

// A storageCheck is compared once the last of its tensors has arrived.
type storageCheck struct {
	covers  []*cover
	sums    *crc.Blocks
	pending int
}

// addStorageChecks joins exact covers end to end, and sums the reads of each chain that spans its storage.
func (p *Plan) addStorageChecks(covers []*cover) {
	type place struct {
		storage *tensor.Storage
		off     int64
	}
	covers = slices.DeleteFunc(slices.Clone(covers), func(c *cover) bool { return !p.isExact(c) })
	slices.SortStableFunc(covers, func(a, b *cover) int { return cmp.Compare(a.piece.Off, b.piece.Off) })
	endingAt := map[place][][]*cover{}
	for _, c := range covers {
		s, start := c.piece.Storage, place{c.piece.Storage, c.piece.Off}
		var chain []*cover
		if open := endingAt[start]; len(open) > 0 {
			chain, endingAt[start] = open[0], open[1:]
		} else if start.off != s.Off {
			continue
		}
		chain = append(chain, c)
		if end := (place{s, start.off + c.piece.Size}); end.off < s.Off+s.Size {
			endingAt[end] = append(endingAt[end], chain)
		} else {
			p.addStorageCheck(&storageCheck{covers: chain, sums: crc.NewIEEE(s.Off, s.Size)})
		}
	}
}

func (p *Plan) addStorageCheck(check *storageCheck) {
	for _, c := range check.covers {
		p.countAsVerified(c)
		for _, u := range c.uses {
			t := &p.Tensors[u.tensor]
			t.storageChecks = append(t.storageChecks, check)
			check.pending++
			for i := u.first; i < u.end; i++ {
				p.reads[i].sums = check.sums
			}
		}
	}
}

func (p *Plan) countAsVerified(c *cover) {
	c.checked = true
	for _, u := range c.uses {
		t := &p.Tensors[u.tensor]
		t.Unverified -= tensor.Info{DType: t.DType, Shape: u.box.Shape}.Size()
	}
}

// addStorageReads reads each storage that still has unchecked covers once more, whole and only for its checksum. That
// read belongs to the first of their tensors.
func (p *Plan) addStorageReads(covers []*cover) {
	checks := map[*tensor.Storage]*storageCheck{}
	for _, c := range covers {
		if c.checked {
			continue
		}
		s, first := c.piece.Storage, c.uses[0].tensor
		if checks[s] == nil {
			checks[s] = &storageCheck{sums: crc.NewIEEE(s.Off, s.Size), pending: 1}
			p.Tensors[first].storageChecks = append(p.Tensors[first].storageChecks, checks[s])
			p.add(read{tensor: first, file: c.piece.File, rows: aio.Rows{Off: s.Off, Size: s.Size, Count: 1}, keep: dropAll, sums: checks[s].sums})
		}
		checks[s].covers = append(checks[s].covers, c)
		p.countAsVerified(c)
	}
	if len(checks) > 0 {
		slices.SortStableFunc(p.reads, func(a, b read) int { return cmp.Compare(a.tensor, b.tensor) })
	}
}

// verifyStorages compares the storages of which t is the last tensor to arrive. Damage counts against every entry in one.
func (r *reader) verifyStorages(t *Selected) error {
	for _, check := range t.storageChecks {
		if check.pending--; check.pending > 0 {
			continue
		}
		s, file := check.covers[0].piece.Storage, r.Files[check.covers[0].piece.File].Name()
		sum, whole := check.sums.Total()
		if !whole {
			return fmt.Errorf("tensor %q: bytes of %s were read without being summed", tensor.Clip(t.Entry.Name), file)
		}
		for i := 0; i < len(check.covers) && sum != s.CRC32; i++ {
			entry := r.Tensors[check.covers[i].uses[0].tensor].Entry
			err := fmt.Errorf("tensor %q is damaged: the %d bytes of its storage at offset %d of %s have the CRC-32 %08x, and were saved with %08x: %w",
				tensor.Clip(entry.Name), s.Size, s.Off, file, sum, s.CRC32, tensor.ErrChecksum)
			if r.OnDamage != nil {
				err = r.OnDamage(entry, err)
			}
			if err != nil {
				return err
			}
		}
	}
	t.storageChecks = nil
	return nil
}
