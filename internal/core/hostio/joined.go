package hostio

import (
	"slices"

	"github.com/penstock-go/penstock/internal/core/track"
)

// A joined is pieces that are moved as one, through a bounce buffer: small neighbours of a read, neighbours of a
// write, or a piece that lands with gaps or only in part.
type joined struct {
	pieces []track.Piece
	ranges []Range
	bounce bounce
}

// join gives t, which starts at the first of b's pieces, a buffer for all of them.
func join(t *Transfer, b *track.Batch[[]Range]) *joined {
	j := &joined{pieces: slices.Clone(b.Pieces), ranges: b.Payload}
	var n int64
	for _, p := range j.pieces {
		n += p.Len
	}
	if t.Write && j.adjacent(n) {
		t.Buf = j.bytes(j.pieces[0])[:n]
		return j
	}
	skew := t.Off & (t.File.Align - 1) // so that direct I/O needs no second bounce
	t.Buf = j.bounce.take(skew + n)[skew:]
	for i, rest := 0, t.Buf; t.Write && i < len(j.pieces); i++ {
		rest = rest[copy(rest, j.bytes(j.pieces[i])):]
	}
	return j
}

func (j *joined) bytes(p track.Piece) []byte { return j.ranges[p.Index].Buf[p.Pos:][:p.Len] }

// adjacent reports whether the pieces, which have n bytes, follow each other in one slice, as those of a snapshot do.
func (j *joined) adjacent(n int64) bool {
	first := j.bytes(j.pieces[0])
	next := address(first)
	for _, p := range j.pieces {
		if address(j.bytes(p)) != next {
			return false
		}
		next += p.Len
	}
	return int64(cap(first)) >= n
}

// finish gives each piece of a read its bytes, and the failure to each piece that was not moved whole.
func (j *joined) finish(t *Transfer, req *track.Request) {
	rest := t.Buf[:t.N]
	for _, p := range j.pieces {
		moved := rest[:min(p.Len, int64(len(rest)))]
		rest = rest[len(moved):]
		req.Sum(p.Index, p.Pos, moved)
		if !t.Write {
			req.Deliver(p.Index, p.Pos, moved, j.ranges[p.Index].Buf)
		}
		if n := int64(len(moved)); n < p.Len {
			req.Record(p, n, t.Err)
		} else {
			req.Record(p, n, nil)
		}
	}
	j.bounce.release()
}
