package hostio

import (
	"errors"

	"github.com/penstock-go/penstock/internal/core/track"
)

// A Range is the host side of one extent of a request.
type Range struct {
	File *File
	Buf  []byte
}

// A Pool is the workers that move requests between files and host memory.
type Pool struct {
	Engines *Engines
	queue   *track.Queue[[]Range]
	errs    []error // by worker
}

// NewPool takes a resolved Config.
func (s *System) NewPool(cfg Config) (*Pool, error) {
	engines, err := s.NewEngines(cfg)
	if err != nil {
		return nil, err
	}
	p := &Pool{Engines: engines, errs: make([]error, cfg.Parallelism+1)}
	p.queue = track.NewQueue[[]Range](cfg.Parallelism, int64(cfg.BlockSize), p.work)
	return p, nil
}

// Push queues a request that has just begun, with a range for each of its extents.
func (p *Pool) Push(r *track.Request, ranges []Range) { p.queue.Push(r, ranges) }

type chunk struct {
	req    *track.Request
	piece  track.Piece
	joined *joined // if set, it has the pieces
}

// maxJoinedPieces bounds the neighbours in one read or write.
const maxJoinedPieces = 256

func (p *Pool) work(id int) {
	standby := id == p.Engines.cfg.Parallelism
	if standby && !p.Engines.AddStandby() {
		return
	}
	lane := NewLane(p.Engines, func(t *Transfer, c chunk) {
		if c.joined != nil {
			c.joined.finish(t, c.req)
		} else {
			c.req.Sum(c.piece.Index, c.piece.Pos, t.Buf[:t.N])
			c.req.Record(c.piece, int64(t.N), t.Err)
		}
		c.req.Release(&t.Tally)
	})
	batch := track.Batch[[]Range]{Pieces: make([]track.Piece, maxJoinedPieces), Limits: track.Limits{OneRead: true, Standby: standby}}
	for {
		switch {
		case !lane.Full() && p.queue.Take(&batch, lane.Idle()):
			start(lane, &batch)
		case lane.Idle():
			p.errs[id] = lane.Close()
			return
		default:
			lane.Wait()
		}
	}
}

func start(lane *Lane[chunk], b *track.Batch[[]Range]) {
	req := b.Request
	if len(b.Pieces) == 0 {
		req.Release(nil)
		return
	}
	piece := b.Pieces[0]
	r := b.Payload[piece.Index]
	ReserveFor(r.File, req, piece)
	e := &req.Extents[piece.Index]
	t := Transfer{
		File: r.File, Write: req.Write, Off: e.FileOffset(piece.Pos), Spacing: e.SpacingOf(piece), Shared: e.Shared,
		Fill: req.Extra(piece.Index).Fill, Map: req.Extras != nil,
	}
	c := chunk{req: req, piece: piece}
	if len(b.Pieces) > 1 || req.Extra(piece.Index).Indirect() {
		c.joined = join(&t, b)
	} else {
		t.Buf, t.Uncached = r.Buf[piece.Pos:][:piece.Len], t.Map && req.Extra(piece.Index).Sums == nil
	}
	lane.Start(&t, c)
}

// ReserveFor reserves the whole extent if piece is the first of a write that has several.
func ReserveFor(f *File, req *track.Request, piece track.Piece) {
	if e := &req.Extents[piece.Index]; req.Write && piece.Pos == 0 && e.Len > 2*piece.Len && e.Len >= 1<<20 {
		f.Reserve(e.Off, e.Len)
	}
}

// Close ends the workers. No request may be pending.
func (p *Pool) Close() error {
	p.queue.Close()
	return errors.Join(errors.Join(p.errs...), p.Engines.Close())
}
