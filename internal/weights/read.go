package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/target"
)

const (
	maxJobsInFlight = 16
	// Jobs end in order. While the oldest waits for a connection that has stalled, hundreds of others need work.
	maxSourceJobsInFlight = 64
	// maxOpenFiles bounds the objects that the handle has open. It is more than parallelObjects. A read in the order
	// of tensors that lie in pieces keeps coming back to every object, and may have HeldObjects.
	maxOpenFiles = 16
)

// A reader keeps the jobs of one load in flight.
type reader struct {
	*choice
	ctx     context.Context
	cancel  context.CancelFunc
	planner *planner

	files      map[int]target.File // by object
	maxFiles   int
	maxJobs    int
	fromSource bool
	objects    []objectState
	inFlight   []job // oldest first
	failure    error // of a span that admit put off
	done       int64
	reported   int64 // by reportUntil
	route      gds.Route
	scratch    []byte
}

// An objectState counts the spans of an object that have not arrived.
type objectState struct{ unread, begun int }

type job struct {
	steps   []step
	request target.Request
}

// newReader reads in the order of the wants if place is set, which it asks before each of their spans.
func newReader(ctx context.Context, c *choice, jobBytes int64, place func(want int) bool) *reader {
	r := &reader{choice: c, files: map[int]target.File{}, maxFiles: maxOpenFiles, maxJobs: maxJobsInFlight, objects: make([]objectState, len(c.src.Objects))}
	r.ctx, r.cancel = context.WithCancel(ctx)
	inOrder := place != nil
	if c.scattered && inOrder {
		r.maxFiles = HeldObjects
	} else if c.scattered {
		c.sortSpans()
	}
	for i := range c.spans {
		if s := &c.spans[i]; s.missing > 0 {
			r.objects[s.object].unread++
		}
	}
	r.planner = newPlanner(c.spans, jobBytes, inOrder, func(s *span) bool {
		if s.missing > 0 && !r.open(s.object) || inOrder && !place(s.want) {
			return false
		}
		if s.missing > 0 {
			r.objects[s.object].begun++
			r.beginSums(s)
		}
		return true
	})
	return r
}

// open reports whether the handle has the object open.
func (r *reader) open(object int) bool {
	if r.files[object] != nil {
		return true
	}
	if len(r.files) >= HeldObjects {
		r.closeIdle()
	}
	// This cannot stall the load: with nothing in flight, only the objects in rotation are open, or else all are idle.
	if len(r.files) >= r.maxFiles || r.failure != nil {
		return false
	}
	if r.src.Objects[object].source != nil {
		r.maxJobs, r.fromSource = maxSourceJobsInFlight, true
	}
	file, err := r.src.Objects[object].handTo(r.to)
	if err != nil {
		r.failure = err
		return false
	}
	r.files[object] = file
	return true
}

// closeIdle closes an object that nothing is reading, if there is one.
func (r *reader) closeIdle() {
	for object := range r.files {
		if r.objects[object].begun == 0 {
			r.failure = cmp.Or(r.failure, r.close(object))
			return
		}
	}
}

func (r *reader) close(object int) error {
	defer delete(r.files, object)
	return r.files[object].Close()
}

// start starts as many jobs as it may.
func (r *reader) start() error {
	for len(r.inFlight) < r.maxJobs {
		if r.ctx.Err() != nil {
			return track.Cancelled(r.ctx)
		}
		steps := r.planner.next()
		if r.failure != nil || len(steps) == 0 {
			return r.failure
		}
		reads := make([]target.Read, len(steps))
		for i, st := range steps {
			if err := r.fill(&reads[i], st); err != nil {
				return err
			}
		}
		r.inFlight = append(r.inFlight, job{steps, r.to.StartRead(r.ctx, reads...)})
	}
	return nil
}

func (r *reader) fill(read *target.Read, st step) (err error) {
	s := &r.spans[st.span]
	w := &r.wants[s.want]
	*read = target.Read{File: r.files[s.object], Rows: st.rows, Shared: r.isShared(s)}
	read.Sums, read.SumAll = s.sums, r.opts.Verify == VerifyAll
	if s.landing.Strided() {
		read.Landing = track.Landing{Spacing: s.landing, Skip: st.pos % s.landing.Size}
	}
	start := s.landing.Distance(st.pos - read.Landing.Skip)
	if read.Into, err = w.Slice(s.at+start, s.landing.Span(st.pos+st.size())-start); err != nil {
		return fmt.Errorf("tensor %q: %w", Clip(w.Name), err)
	}
	return nil
}

func (r *reader) await(request target.Request) (int64, error) {
	n, err := request.Wait()
	switch {
	case r.ctx.Err() != nil:
		return 0, track.Cancelled(r.ctx)
	case errors.Is(err, io.EOF):
		return 0, fmt.Errorf("the file shrank while it was being read (%s): %w", err.Error(), io.ErrUnexpectedEOF)
	}
	return n, err
}

// finishOldest waits for a job, and returns the wants that it has completed. They have been verified.
func (r *reader) finishOldest() (arrived []int, err error) {
	j := r.inFlight[0]
	if r.fromSource && r.opts.OnProgress != nil {
		r.reportUntil(j.request.Done())
	}
	r.inFlight = r.inFlight[1:]
	n, err := r.await(j.request)
	if err != nil {
		return nil, err
	}
	r.done += n
	r.route = r.route.Add(j.request.Route())
	var summed []*span
	for _, st := range j.steps {
		s := &r.spans[st.span]
		w := &r.wants[s.want]
		s.missing -= st.size()
		w.missing -= st.size()
		if w.missing == 0 {
			arrived = append(arrived, s.want)
		}
		if s.missing > 0 {
			continue
		}
		r.objects[s.object].unread--
		r.objects[s.object].begun--
		if s.sums != nil {
			summed = append(summed, s)
		}
	}
	err = r.verify(summed)
	for object := range r.files {
		if r.objects[object].unread == 0 {
			err = cmp.Or(err, r.close(object))
		}
	}
	return arrived, err
}

func (r *reader) reportProgress() {
	if r.opts.OnProgress != nil {
		r.opts.OnProgress(max(r.done, r.reported), r.total)
	}
}

// reportUntil counts the jobs in flight too, as one can take minutes over a thin line.
func (r *reader) reportUntil(done <-chan struct{}) {
	const every = 250 * time.Millisecond
	for {
		select {
		case <-done:
			return
		case <-time.After(every):
		}
		arrived := r.done
		for _, j := range r.inFlight {
			arrived += j.request.Progress()
		}
		r.reported = min(arrived, r.total-1) // the last byte waits for the checks
		r.reportProgress()
	}
}

// stop ends a load at any point. When it returns, no read touches any tensor.
func (r *reader) stop() {
	r.cancel()
	// Anything is left only if the load has failed, or its caller has had enough. No error matters then.
	for _, j := range r.inFlight {
		_, _ = j.request.Wait()
	}
	for _, f := range r.files {
		_ = f.Close()
	}
}
