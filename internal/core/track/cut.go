package track

const (
	// A batch of rows covers at most this many times its room in the file, so that the workers share the reading.
	spanPerRoom = 8
	// Neighbours are joined if each is below smallBytes, up to MaxJoinedBytes in all.
	smallBytes = 64 << 10
	// MaxJoinedBytes is the most that a batch with OneRead holds, if it has several pieces.
	MaxJoinedBytes = 512 << 10
	// MaxCopiedBytes is the most that a batch with OneRead holds of a request with extras, which may have to be gathered
	// for a write, or scattered after a read.
	MaxCopiedBytes = 1 << 20
)

// A cutter deals out the pieces of one batch.
type cutter struct {
	room int64 // in the buffer
	span int64 // in the file, for rows
}

// cut appends the job's next pieces to b. They fit in blockBytes, rounded up to the file's alignment,
// even if the first is placed at its offset modulo that alignment.
//
// A piece is a part of one row, or several whole rows.
func (j *job[T]) cut(b *Batch[T], blockBytes int64) {
	if b.OneRead && j.req.Extras != nil {
		blockBytes = min(blockBytes, MaxCopiedBytes)
	}
	c := cutter{span: spanPerRoom * blockBytes}
	for j.index < len(j.req.Extents) {
		e := &j.req.Extents[j.index]
		if !e.queued() || j.pos == e.Len {
			j.index, j.pos = j.index+1, 0
			continue
		}
		if len(b.Pieces) == 0 {
			mask := e.File.Align - 1
			c.room = (blockBytes+mask)&^mask - e.FileOffset(j.pos)&mask
		} else if len(b.Pieces) == cap(b.Pieces) || b.OneRead && !j.joins(b.Pieces, c.room) {
			return
		}
		var n int64
		if !b.SingleRows {
			n = c.wholeRows(e, j.pos, len(b.Pieces) == 0)
		}
		if n == 0 {
			n = c.withinRow(e, j.pos)
		}
		if n <= 0 {
			return
		}
		if l := j.req.Extra(j.index).Landing; b.SingleRows && l.Strided() {
			n = min(n, l.RestOfRow(j.pos))
		}
		b.Pieces = append(b.Pieces, Piece{j.index, j.pos, n})
		j.pos += n
		c.room -= n
	}
}

// wholeRows returns the bytes of as many narrow rows from pos on as fit. It returns 0 if the piece has
// to be cut within a row, and -1 if the batch is full.
func (c *cutter) wholeRows(e *Extent, pos int64, first bool) int64 {
	s := e.Spacing
	if !s.Strided() || s.Size >= WideRowBytes || pos%s.Size != 0 {
		return 0
	}
	rows := min((e.Len-pos)/s.Size, c.room/s.Size, c.span/s.Stride)
	if rows == 0 && !first {
		return -1
	}
	c.span -= rows * s.Stride
	return rows * s.Size
}

// withinRow returns the rest of the row at pos, or as much of it as fits and ends on a block.
func (c *cutter) withinRow(e *Extent, pos int64) int64 {
	n := e.Len - pos
	if e.Spacing.Strided() {
		n = e.Spacing.Size - pos%e.Spacing.Size
	}
	if n <= c.room {
		return n
	}
	off := e.FileOffset(pos)
	return (off+c.room)&^(e.File.Align-1) - off
}

// joins reports whether the job's next extent, all of it, can be in one read with pieces, or some of it in one write.
func (j *job[T]) joins(pieces []Piece, room int64) bool {
	last := pieces[len(pieces)-1]
	first, before, next := &j.req.Extents[pieces[0].Index], &j.req.Extents[last.Index], &j.req.Extents[j.index]
	if j.req.Write {
		return j.req.Extras != nil && next.File == before.File && next.Off+j.pos == before.Off+last.Pos+last.Len
	}
	small := func(e *Extent) bool { return e.Len < smallBytes && !e.Spacing.Strided() }
	return j.req.joinNeighbours && small(before) && small(next) && next.Len <= room &&
		next.File == before.File && next.Shared == before.Shared &&
		next.Off+j.pos == before.Off+last.Pos+last.Len && next.Off+next.Len-first.Off <= MaxJoinedBytes
}
