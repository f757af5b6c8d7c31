package gds

import (
	"context"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/cufileio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// maxStreamCallBytes keeps one of cuFile's stream calls below what a single read or write can move.
const maxStreamCallBytes = 1 << 30

// queue puts a request on the stream, and takes over its first hold. An error means that it did neither.
func (s *Stream) queue(req *track.Request, ranges []RowRange) error {
	if err := s.h.device.CheckNotCapturing(s.raw); err != nil {
		return err
	}
	if req.Fetched { // a held stream must not wait for a server
		return s.runPlain(req, ranges)
	}
	var t route.Tally
	var staged, direct []part
	for i, r := range ranges {
		if e := &req.Extents[i]; !e.Stopped() && e.Len > 0 {
			whole := part{Piece: track.Piece{Index: i, Len: e.Len}, file: r.File, buf: r.Buf, off: e.Off, style: cufileio.Streamed}
			staged, direct = divide(whole, req.Write, staged, direct, &t)
		}
	}
	layout, rest := s.h.layOutStream(staged)
	if len(rest) > 0 || len(direct) > maxLeases {
		return s.runPlain(req, ranges)
	}
	if !req.Write && len(direct) == 0 && len(staged) > 0 {
		if l, ok := s.h.streams.arena.reserveNow(layout.size); ok {
			s.queueStaged(req, layout, l)
			req.Release(&t)
			return nil
		}
		// The staging is full of other streams' work, which may be slow writes.
		if idle, _ := s.h.device.QueryStream(s.raw); idle {
			return s.runPlain(req, ranges)
		}
	}
	if refused := s.queueDirect(req, direct, &t); len(refused) > 0 {
		layout, rest = s.h.layOutStream(append(staged, refused...))
	}
	for ; len(layout.parts) > 0; layout, rest = s.h.layOutStream(rest) {
		if l, err := s.h.streams.arena.reserve(req.Context, layout.size); err != nil {
			record(req, layout.parts, err, nil)
		} else {
			s.queueStaged(req, layout, l)
		}
	}
	req.Release(&t)
	return nil
}

// runPlain is queue for a request whose Start has to block anyway. That alone keeps later work off the
// stream, so the request needs no gates between its copies, and runs as fast as any other.
func (s *Stream) runPlain(req *track.Request, ranges []RowRange) error {
	if err := s.awaitEarlierWork(req.Context); err != nil {
		return err
	}
	s.h.push(req, ranges)
	<-req.Done()
	return nil
}

// awaitEarlierWork is a Sync that can be cancelled.
func (s *Stream) awaitEarlierWork(ctx context.Context) error {
	// A gate's callback could have to wait for those of other streams.
	if idle, err := s.h.device.QueryStream(s.raw); idle || err != nil {
		return err
	}
	gate, err := cuda.NewGate(false)
	if err != nil {
		return err
	}
	defer gate.Free()
	if err := s.h.device.QueueGate(s.raw, gate); err != nil {
		return err
	}
	reached := make(chan error, 1)
	s.pending.Go(func() { reached <- gate.Reached() })
	select {
	case err := <-reached:
		return err
	case <-ctx.Done():
		return track.Cancelled(ctx)
	}
}

// queueDirect gives cuFile its parts, and returns what has to be staged after all.
func (s *Stream) queueDirect(req *track.Request, parts []part, t *route.Tally) (refused []part) {
	for _, p := range parts {
		done, err := s.queueCuFile(req, p)
		if p = p.sub(done, p.Len-done); p.Len == 0 {
			continue
		}
		if req.Context.Err() == nil && p.file.registration.retryStaged(s.h.cfg.Mode, err, t) {
			refused = append(refused, p)
		} else {
			req.Record(p.Piece, 0, err)
		}
	}
	return refused
}

// serve runs f, which waits for the stream, with the request and the stream held open.
func (s *Stream) serve(req *track.Request, f func(t *route.Tally)) {
	req.Hold()
	s.pending.Go(func() {
		var t route.Tally
		f(&t)
		req.Release(&t)
	})
}

// await waits until the stream has passed gate, and frees the gate.
func (s *Stream) await(gate *cuda.Gate) error {
	defer gate.Free()
	err := gate.Reached()
	if err != nil {
		s.h.device.Quiesce(s.raw) // the gate may not be on the stream, but the work before it is
	}
	return err
}

// queueCuFile queues p through cuFile's stream calls, and returns how much of it it queued.
func (s *Stream) queueCuFile(req *track.Request, p part) (done int64, err error) {
	for done < p.Len && err == nil && !req.Extents[p.Index].Stopped() {
		call := p.sub(done, min(p.Len-done, maxStreamCallBytes))
		if err = s.queueCuFileCall(req, call); err == nil {
			done += call.Len
		}
	}
	return done, err
}

func (s *Stream) queueCuFileCall(req *track.Request, p part) error {
	side, lib := &s.h.streams, s.h.cuFile.Lib
	token, err := side.arena.reserve(req.Context, 0)
	if err != nil {
		return err
	}
	passed, err := cuda.NewGate(false)
	if err != nil {
		side.arena.release(token)
		return err
	}
	var op cufile.AsyncOp
	job := p.job(req.Write)
	req.Issue()
	err = s.h.device.Run(func() (err error) {
		// Registering only saves time. It fails for a stream that its owner has registered, for one.
		s.cuFile = s.cuFile || lib.RegisterStream(s.forCuFile(), 0) == nil
		op, err = job.Queue(lib, s.forCuFile())
		return err
	})
	_ = s.h.device.QueueGate(s.raw, passed) // await reports a failure
	if op == nil {
		// A call that failed may have queued part of its work, which can still touch the buffer.
		s.serve(req, func(*route.Tally) {
			defer side.arena.release(token)
			_ = s.await(passed) // err is the failure to report
		})
		return err
	}
	s.serve(req, func(t *route.Tally) {
		defer side.arena.release(token)
		defer op.Free()
		if job.Err = s.await(passed); job.Err == nil {
			job.End(op.Result())
		}
		// Later work has run without these bytes, so it is too late to stage them. Later requests can be.
		p.file.registration.retryStaged(s.h.cfg.Mode, job.Err, t)
		job.Count(t)
		req.Record(p.Piece, job.N, job.Err)
	})
	return nil
}
