package gds

import (
	"cmp"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A staged transfer puts its copies on the caller's own stream, between gates:
//
//	read:  for each chunk: hold until the chunk is read; copy. Then signal that the staging is free
//	write: for each chunk: copy; signal that it can be written. The last signal holds until all are written
//
// Copies on a second stream would deadlock wherever the two share a hardware queue. Three rules keep a
// held gate from waiting for ever: the transfer has its staging before any gate is queued; the goroutine
// that opens them is running by then; and that goroutine makes no CUDA call until it has opened them all.

// A stagedRun is the chunks that share one lease of staging.
type stagedRun struct {
	stream  *Stream
	req     *track.Request
	layout  streamLayout
	lease   lease
	staging []byte
	chunks  []chunk
	end     *cuda.Gate // the last on the stream
	queued  chan error // the outcome of queueing it all
}

// A chunk is the copies next to one gate.
type chunk struct {
	parts  []part
	copies []cuda.Copy
	gate   *cuda.Gate
	jobs   []fileJob
	moved  sync.WaitGroup // counts the jobs that are running
}

// queueStaged takes over the lease. It records any failure.
func (s *Stream) queueStaged(req *track.Request, layout streamLayout, l lease) {
	r := &stagedRun{stream: s, req: req, layout: layout, lease: l, queued: make(chan error, 1)}
	r.staging = s.h.streams.memory.Bytes[l.start:][:l.n]
	if err := r.prepare(); err != nil {
		r.finish(err, nil)
		return
	}
	if req.Write {
		s.serve(req, r.write)
	} else {
		s.serve(req, r.read)
	}
	err := r.queue()
	if err != nil {
		r.eachGate((*cuda.Gate).Abandon)
	}
	r.queued <- err
}

func (r *stagedRun) prepare() (err error) {
	groups := groupBy(r.layout.parts, r.layout.chunkBytes)
	r.chunks = make([]chunk, len(groups))
	for i, parts := range groups {
		c := &r.chunks[i]
		c.parts, c.copies = parts, appendCopies(nil, parts, r.staging)
		hold := !r.req.Write || i == len(groups)-1
		if c.gate, err = cuda.NewGate(hold); err != nil {
			return err
		}
		r.end = c.gate
	}
	if !r.req.Write {
		r.end, err = cuda.NewGate(false)
	}
	return err
}

func (r *stagedRun) eachGate(f func(*cuda.Gate)) {
	for i := range r.chunks {
		if gate := r.chunks[i].gate; gate != nil {
			f(gate)
		}
	}
	if r.end != nil {
		f(r.end)
	}
}

func (r *stagedRun) queue() error {
	device, raw := r.stream.h.device, r.stream.raw
	for i := range r.chunks {
		c := &r.chunks[i]
		if r.req.Write {
			if err := device.Enqueue(cuda.ToHost, c.copies, raw, 0); err != nil {
				return err
			}
		}
		if err := device.QueueGate(raw, c.gate); err != nil {
			return err
		}
		if !r.req.Write {
			if err := device.Enqueue(cuda.ToDevice, c.copies, raw, 0); err != nil {
				return err
			}
		}
	}
	if r.req.Write {
		return nil
	}
	return device.QueueGate(raw, r.end)
}

// start gives the chunk's blocks to the file workers.
func (r *stagedRun) start(c *chunk) {
	blocks := groupBy(c.parts, r.layout.blockBytes)
	c.jobs = make([]fileJob, len(blocks))
	c.moved.Add(len(blocks))
	for i, parts := range blocks {
		c.jobs[i] = fileJob{req: r.req, parts: parts, staging: r.staging, done: &c.moved}
		r.stream.h.streams.submit(&c.jobs[i])
	}
}

func (r *stagedRun) read(t *route.Tally) {
	// Not before the stream is here: work before it may be writing the file. A failure comes again at the end.
	_ = r.chunks[0].gate.Reached()
	for i := range r.chunks {
		r.start(&r.chunks[i])
	}
	for i := range r.chunks {
		c := &r.chunks[i]
		c.moved.Wait()
		// The copies are queued whole, and must not bring along what the staging held before.
		for _, p := range c.parts {
			clear(r.staging[p.at+int(p.n) : p.at+int(p.Len)])
		}
		c.gate.Open()
	}
	r.finish(r.awaitEnd(nil), t)
}

func (r *stagedRun) write(t *route.Tally) {
	var err error
	for i := 0; i < len(r.chunks) && err == nil; i++ {
		if err = r.chunks[i].gate.Reached(); err == nil {
			r.start(&r.chunks[i])
		}
	}
	for i := range r.chunks {
		r.chunks[i].moved.Wait()
	}
	r.end.Open()
	r.finish(r.awaitEnd(err), t)
}

// awaitEnd returns the first failure, when nothing on the stream can touch the staging or the buffers.
func (r *stagedRun) awaitEnd(earlier error) error {
	err := cmp.Or(<-r.queued, earlier, r.end.Reached())
	if err != nil {
		r.stream.h.device.Quiesce(r.stream.raw) // the last gate may not be on the stream, but copies are
	}
	return err
}

func (r *stagedRun) finish(err error, t *route.Tally) {
	r.eachGate((*cuda.Gate).Free)
	for i := range r.chunks {
		for j := range r.chunks[i].jobs {
			t.Add(&r.chunks[i].jobs[j].tally)
		}
	}
	record(r.req, r.layout.parts, err, t)
	r.stream.h.streams.arena.release(r.lease)
}
