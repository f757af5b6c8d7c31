package hostio

import (
	"slices"

	"github.com/penstock-go/penstock/internal/core/track"
)

// A joined is small neighbours that are read as one, into a bounce buffer.
type joined struct {
	pieces []track.Piece
	ranges []Range
	bounce bounce
}

// join widens t, which reads the first of b's pieces, to all of them.
func join(t *Transfer, b *track.Batch[[]Range]) *joined {
	j := &joined{pieces: slices.Clone(b.Pieces), ranges: b.Payload}
	var n int64
	for _, p := range j.pieces {
		n += p.Len
	}
	skew := t.Off & (t.File.Align - 1) // so that direct I/O needs no second bounce
	t.Buf = j.bounce.take(skew + n)[skew:]
	return j
}

// scatter gives each piece its bytes, and the failure if it did not get them all.
func (j *joined) scatter(t *Transfer, req *track.Request) {
	arrived := t.Buf[:t.N]
	for _, p := range j.pieces {
		n := copy(j.ranges[p.Index].Buf[p.Pos:][:p.Len], arrived)
		arrived = arrived[n:]
		if int64(n) < p.Len {
			req.Record(p, int64(n), t.Err)
		} else {
			req.Record(p, p.Len, nil)
		}
	}
	j.bounce.release()
}
