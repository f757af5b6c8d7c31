package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Stage is one fetch's way to the GPU.
type Stage interface {
	// Window returns n bytes of staging, which the next Send or Drain takes back.
	Window(ctx context.Context, n int64) ([]byte, error)
	// Send copies pieces from the window, and records their outcome in a later call.
	Send(pieces []Placed, t *route.Tally)
	// Drain ends every copy.
	Drain(t *route.Tally)
}

// A Placed is a piece that lies packed at byte At of a window.
type Placed struct {
	track.Piece
	At int64
}

// A fetch moves one span, a window at a time. It holds the request.
type fetch struct {
	pieces
	pool  *Pool
	job   *job
	width int // the pool's, as of the last window

	span    span
	stage   Stage   // made at first use
	scratch *[]byte // likewise
	placed  []Placed
	tally   route.Tally
}

// A piece of this size is read straight into its host memory. Smaller ones cost less to copy than to read one by one.
const inPlaceBytes = 64 << 10

var scratchPool = sync.Pool{New: func() any { return new([]byte) }}

func (f *fetch) run() {
	ctx, began := f.req.Context, time.Now()
	f.span = span{ctx: ctx, file: f.job.file}
	_, f.span.end = f.bounds()
	var window pieces
	for first := true; len(f.list) > 0; first = false {
		if ctx.Err() != nil {
			f.fail(track.Cancelled(ctx))
			break
		}
		window = f.cutWindow(window.list)
		if f.tooLate(&window) {
			continue
		}
		start, end := window.bounds()
		if err := f.move(&window, start, end); err != nil {
			window.fail(err)
			continue
		}
		var delay time.Duration
		if first {
			delay = time.Since(began)
		}
		f.width = f.pool.arrived(end-start, delay)
	}
	f.span.close()
	if f.stage != nil {
		f.stage.Drain(&f.tally)
	}
	if f.scratch != nil {
		scratchPool.Put(f.scratch)
	}
	f.pool.finished(f.job.file)
	f.req.Release(&f.tally)
}

// tooLate reports whether all of a window is beyond a failure of its extent, and so would not be counted.
func (f *fetch) tooLate(window *pieces) bool {
	for _, p := range window.list {
		if !f.req.FailedBefore(p) {
			return false
		}
	}
	return true
}

func (f *fetch) host(p track.Piece) []byte { return f.job.ranges[p.Index].Host }

// cutWindow returns the next pieces that go the same way. A source that does not stream gets one call for them.
func (f *fetch) cutWindow(into []track.Piece) pieces {
	first := f.list[0]
	alone := func(p track.Piece) bool { return f.span.file.streamer != nil && p.Len >= inPlaceBytes }
	return f.cut(into, f.pool.windowBytes(f.width, f.host(first) == nil), func(next track.Piece, _, _ int64) bool {
		if f.host(first) == nil {
			return f.host(next) == nil
		}
		return f.host(next) != nil && !alone(first) && !alone(next)
	})
}

func (f *fetch) move(window *pieces, start, end int64) error {
	if err := f.span.begin(start); err != nil {
		return err
	}
	first := window.list[0]
	to := f.host(first)
	switch {
	case to == nil:
		return f.moveToGPU(window, start, end)
	case len(window.list) > 1 || first.Len < end-start || f.req.Extra(first.Index).Indirect():
		return f.gather(window, start, end)
	}
	if err := f.span.read(to[first.Pos:][:first.Len:first.Len], start); err != nil {
		return err
	}
	f.received(first, to[first.Pos:])
	return nil
}

func (f *fetch) received(p track.Piece, packed []byte) {
	f.req.Sum(p.Index, p.Pos, packed[:p.Len])
	f.req.Record(p, p.Len, nil)
	f.tally.Bytes[route.Source] += p.Len
}

func (f *fetch) gather(window *pieces, start, end int64) error {
	if f.scratch == nil {
		f.scratch = scratchPool.Get().(*[]byte)
	}
	if size := int64(cap(*f.scratch)); size < end-start || size > 2*f.pool.windowBytes(f.width, false) {
		*f.scratch = make([]byte, end-start)
	}
	buf := (*f.scratch)[:end-start]
	if err := f.span.read(buf, start); err != nil {
		return err
	}
	for _, p := range window.list {
		rows := buf[window.start(p)-start:]
		packed, indirect := rows, f.req.Extra(p.Index).Indirect()
		if !indirect {
			packed = f.host(p)[p.Pos:]
		}
		window.pack(p, packed, rows)
		f.received(p, packed)
		if indirect {
			f.req.Deliver(p.Index, p.Pos, packed[:p.Len], f.host(p))
		}
	}
	return nil
}

func (f *fetch) moveToGPU(window *pieces, start, end int64) error {
	if f.stage == nil {
		f.stage = f.job.newStage()
	}
	buf, err := f.stage.Window(f.req.Context, end-start)
	if err != nil {
		return err
	}
	if err := f.span.read(buf, start); err != nil {
		f.stage.Drain(&f.tally)
		return err
	}
	f.placed = f.placed[:0]
	for _, p := range window.list {
		at := window.start(p) - start
		f.placed = append(f.placed, Placed{p, at})
		if rows := buf[at:]; window.extent(p).Spacing.Strided() {
			window.pack(p, rows, rows)
		}
		f.req.Sum(p.Index, p.Pos, buf[at:][:p.Len])
		f.tally.Bytes[route.Source] += p.Len
	}
	f.stage.Send(f.placed, &f.tally)
	return nil
}
