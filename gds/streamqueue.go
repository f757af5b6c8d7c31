package gds

import (
	"cmp"
	"errors"
	"slices"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// maxStreamCallBytes keeps one of cuFile's stream calls below what a single read or write can move.
const maxStreamCallBytes = 1 << 30

// queue puts all of a request on the stream, in the order of its bytes, or records why it could not.
func (s *Stream) queue(req *track.Request, whole part) {
	if whole.Len == 0 {
		return
	}
	if err := s.h.device.CheckNotCapturing(s.raw); err != nil {
		req.Record(whole.Piece, 0, err)
		return
	}
	var t route.Tally
	req.Hold()
	defer func() { req.Release(&t) }()
	staged, direct := divide(whole, req.Write, nil, nil, &t)
	parts := slices.Concat(staged, direct)
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.Pos, b.Pos) })
	for _, p := range parts {
		if len(direct) > 0 && p.Pos == direct[0].Pos {
			done, err := s.queueCuFile(req, p)
			if p = p.sub(done, p.Len-done); p.Len == 0 {
				continue
			}
			if err == nil || req.Context.Err() != nil || !p.file.registration.retryStaged(s.h.cfg.Mode, err, &t) {
				req.Record(p.Piece, 0, err)
				return
			}
		}
		s.queueStaged(req, p)
	}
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
	if err != nil && !errors.Is(err, cuda.ErrAbandoned) {
		s.h.device.Quiesce(s.raw) // the gate may not be on the stream, but the work before it is
	}
	return err
}

// queueCuFile queues p through cuFile's stream calls, and returns how much of it it queued.
func (s *Stream) queueCuFile(req *track.Request, p part) (done int64, err error) {
	for done < p.Len && err == nil && !req.Extents[0].Stopped() {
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
		t.Bytes[p.file.registration.path] += job.N
		req.Record(p.Piece, job.N, job.Err)
	})
	return nil
}
