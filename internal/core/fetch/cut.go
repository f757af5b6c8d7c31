package fetch

import "github.com/penstock-go/penstock/internal/core/track"

const (
	// A gap between two ranges is read along if it costs about as much as a request's headers, or if the gaps
	// stay below one part in bytesPerGapByte.
	freeGapBytes    = 4 << 10
	bytesPerGapByte = 16
	// The gaps between rows are read along up to this size, which takes about as long as a request.
	maxRowGapBytes = 4 << 20
)

// pieces are parts of a request's extents in one file, by offset.
type pieces struct {
	req  *track.Request
	list []track.Piece
}

func (ps *pieces) extent(p track.Piece) *track.Extent { return &ps.req.Extents[p.Index] }

func (ps *pieces) start(p track.Piece) int64 { return ps.extent(p).FileOffset(p.Pos) }

func (ps *pieces) end(p track.Piece) int64 { return ps.extent(p).FileOffset(p.Pos+p.Len-1) + 1 }

// bounds returns the stretch of the file that holds pieces which do not overlap.
func (ps *pieces) bounds() (start, end int64) {
	return ps.start(ps.list[0]), ps.end(ps.list[len(ps.list)-1])
}

// spanBytes returns how much of the file the pieces cover, with the gaps between rows.
func (ps *pieces) spanBytes() (n int64) {
	for _, p := range ps.list {
		n += ps.end(p) - ps.start(p)
	}
	return n
}

// cut removes and returns the first pieces that lie within limit bytes of the file. joins is asked about each after the
// first, with the gap before it and the bytes that would then be covered without such gaps. It reuses into.
func (ps *pieces) cut(into []track.Piece, limit int64, joins func(next track.Piece, gap, covered int64) bool) pieces {
	taken := pieces{ps.req, into[:0]}
	at := ps.start(ps.list[0])
	stop := at + limit
	var covered int64
	for len(ps.list) > 0 {
		rest := &ps.list[0]
		p := ps.before(*rest, stop)
		if p.Len == 0 {
			break
		}
		start, end := ps.start(p), ps.end(p)
		covered += end - start
		if len(taken.list) > 0 && (start < at || !joins(p, start-at, covered)) {
			break
		}
		taken.list, at = append(taken.list, p), end
		rest.Pos += p.Len
		rest.Len -= p.Len
		if rest.Len > 0 {
			break
		}
		ps.list = ps.list[1:]
	}
	return taken
}

// before returns the start of p that is before the offset stop, and before any gap that is too wide to read.
func (ps *pieces) before(p track.Piece, stop int64) track.Piece {
	e := ps.extent(p)
	p.Len = min(p.Len, max(e.PackedBefore(stop)-p.Pos, 0))
	if s := e.Spacing; s.Stride-s.Size > maxRowGapBytes {
		p.Len = min(p.Len, s.Size-p.Pos%s.Size)
	}
	return p
}

// cutSpan returns what one call of the source is to serve.
func (ps *pieces) cutSpan(limit int64) pieces {
	var gaps int64
	return ps.cut(nil, limit, func(_ track.Piece, gap, covered int64) bool {
		gaps += gap
		return gap <= freeGapBytes || gaps <= covered/bytesPerGapByte
	})
}

// fail records err for all the pieces.
func (ps *pieces) fail(err error) {
	for _, p := range ps.list {
		ps.req.Record(p, 0, err)
	}
}

// pack copies p from the bytes of its file, which begin with its first one. to may be the start of from.
func (ps *pieces) pack(p track.Piece, to, from []byte) {
	s := ps.extent(p).Spacing
	if !s.Strided() {
		copy(to[:p.Len], from)
		return
	}
	to = to[:p.Len]
	row := s.Size - p.Pos%s.Size
	for at := int64(0); len(to) > 0; row = s.Size {
		n := copy(to, from[at:min(at+row, int64(len(from)))])
		to, at = to[n:], at+row+s.Stride-s.Size
	}
}
