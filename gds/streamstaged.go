package gds

import (
	"cmp"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A staged transfer puts its copies on the caller's own stream, between gates:
//
//	read:  for each chunk: hold until the chunk is read; copy; signal that the staging is free
//	write: for each chunk: copy; signal that the chunk can be written. Then hold until all are written
//
// Copies on a second stream would deadlock wherever the two share a hardware queue. Three rules keep a
// held gate from waiting for ever: its chunk has its staging before the gate is queued; the goroutine
// that opens it is running by then; and that goroutine makes no CUDA call until it has opened it.

// A chunk is one copy of a staged transfer.
type chunk struct {
	part
	staging []byte
	lease   lease
	copied  *cuda.Gate
	queued  chan error // the outcome of queueing the copy
}

// A stagedRun is the chunks of one part.
type stagedRun struct {
	*Stream
	req     *track.Request
	reached chan struct{} // closed when the stream has come to the first chunk of a read
	writes  sync.WaitGroup
}

func (s *Stream) queueStaged(req *track.Request, p part) {
	run := &stagedRun{Stream: s, req: req, reached: make(chan struct{})}
	var end *cuda.Gate
	if req.Write {
		var err error
		if end, err = cuda.NewGate(true); err != nil {
			req.Record(p.Piece, 0, err)
			return
		}
	}
	for done := int64(0); done < p.Len && !req.Extents[0].Stopped(); {
		// Chunks after the first start at aligned offsets.
		skew := (p.off + done) & (p.file.host.Align - 1)
		next := p.sub(done, min(p.Len-done, s.h.streams.chunkBytes-skew))
		next.at = int(skew)
		req.Record(next.Piece, 0, run.queueChunk(next, done == 0))
		done += next.Len
	}
	if req.Write {
		queued := make(chan struct{})
		s.serve(req, func(*route.Tally) {
			run.writes.Wait()
			end.Open()
			<-queued
			end.Free()
		})
		// Without the gate, later work on the stream is not ordered after the write.
		req.Record(p.Piece, 0, s.h.device.QueueGate(s.raw, end))
		close(queued)
	}
}

// queueChunk returns an error only if nothing of the chunk is on the stream.
func (r *stagedRun) queueChunk(p part, first bool) (err error) {
	side, device := &r.h.streams, r.h.device
	c := &chunk{part: p, queued: make(chan error, 1)}
	if c.lease, err = side.arena.reserve(r.req.Context, p.at+int(p.Len)); err != nil {
		return err
	}
	c.staging = side.memory.Bytes[c.lease.start:][:c.lease.n]
	var filled *cuda.Gate
	if c.copied, err = cuda.NewGate(false); err == nil && !r.req.Write {
		if filled, err = cuda.NewGate(true); err != nil {
			c.copied.Free()
		}
	}
	if err != nil {
		side.arena.release(c.lease)
		return err
	}

	dir := cuda.ToDevice
	if r.req.Write {
		dir = cuda.ToHost
		r.writes.Add(1)
		r.serve(r.req, func(t *route.Tally) { r.write(c, t) })
	} else {
		r.serve(r.req, func(t *route.Tally) { r.read(c, filled, first, t) })
		err = device.QueueGate(r.raw, filled)
	}
	if err == nil {
		one := cuda.Copy{Device: p.device(), Host: hostmem.Address(c.staging) + uintptr(p.at), Len: p.Len}
		err = device.Enqueue(dir, []cuda.Copy{one}, r.raw, 0)
	}
	if err == nil {
		_ = device.QueueGate(r.raw, c.copied) // await reports a failure
	} else {
		c.copied.Abandon()
	}
	c.queued <- err
	return nil
}

// transfer runs the chunk's file side, unless the request has been cancelled.
func (r *stagedRun) transfer(c *chunk, t *route.Tally) {
	if r.req.Context.Err() != nil {
		c.err = track.Cancelled(r.req.Context)
		return
	}
	var done sync.WaitGroup
	step, end := r.h.slotBytes, c.at+int(c.Len)
	jobs := make([]fileJob, (end+step-1)/step)
	for i := range jobs {
		at := max(i*step, c.at)
		p := c.sub(int64(at-c.at), int64(min((i+1)*step, end)-at))
		p.at = at
		jobs[i] = fileJob{write: r.req.Write, parts: [1]part{p}, staging: c.staging, done: &done}
		done.Add(1)
		r.h.streams.jobs <- &jobs[i]
	}
	done.Wait()
	for i := range jobs {
		if t.Add(&jobs[i].tally); c.err == nil {
			c.n, c.err = c.n+jobs[i].parts[0].n, jobs[i].parts[0].err
		}
	}
}

func (r *stagedRun) read(c *chunk, filled *cuda.Gate, first bool, t *route.Tally) {
	// Not before the stream is here: work before it may be writing the file.
	if first {
		_ = filled.Reached() // a failure comes again below
		close(r.reached)
	}
	<-r.reached
	r.transfer(c, t)
	// The copy is queued whole, and must not bring along what the staging held before.
	clear(c.staging[c.at+int(c.n) : c.at+int(c.Len)])
	filled.Open()

	err := <-c.queued
	filled.Free()
	r.finish(c, cmp.Or(err, r.await(c.copied)), t)
}

func (r *stagedRun) write(c *chunk, t *route.Tally) {
	err := cmp.Or(<-c.queued, c.copied.Reached())
	if err == nil {
		hostio.ReserveFor(c.file.host, r.req, c.Piece)
		r.transfer(c, t)
	}
	r.writes.Done() // before await, which after a failure waits for the stream, and so for the last gate
	r.finish(c, cmp.Or(err, r.await(c.copied)), t)
}

func (r *stagedRun) finish(c *chunk, err error, t *route.Tally) {
	record(r.req, []part{c.part}, err, t)
	r.h.streams.arena.release(c.lease)
}
