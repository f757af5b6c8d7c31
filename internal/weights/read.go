package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/target"
)

const (
	maxJobsInFlight = 16
	// maxOpenFiles bounds the objects that the handle has open. It is more than parallelObjects.
	maxOpenFiles = 16
)

// A reader keeps the jobs of one load in flight.
type reader struct {
	*choice
	ctx     context.Context
	cancel  context.CancelFunc
	planner *planner

	files    map[int]target.File // by object
	unread   []int64             // by object: bytes that have not arrived
	inFlight []job               // oldest first
	failure  error               // of a want that admit put off
	done     int64
	route    gds.Route
}

type job struct {
	pieces  []piece
	request target.Request
}

// newReader takes the planner's settings. place, if set, is asked last when a want is admitted.
func newReader(ctx context.Context, c *choice, jobBytes int64, objects int, place func(want int) bool) *reader {
	r := &reader{choice: c, files: map[int]target.File{}, unread: make([]int64, len(c.src.Objects))}
	r.ctx, r.cancel = context.WithCancel(ctx)
	for i := range c.wants {
		r.unread[c.wants[i].object] += c.wants[i].size()
	}
	r.planner = newPlanner(c.wants, jobBytes, objects, func(i int) bool {
		return r.openFor(&c.wants[i]) && (place == nil || place(i))
	})
	return r
}

// openFor reports whether the handle has the want's object open, or does not need it.
func (r *reader) openFor(w *want) bool {
	if w.size() == 0 || r.files[w.object] != nil {
		return true
	}
	// This cannot stall the load: with nothing in flight, only the objects in rotation are open.
	if len(r.files) >= maxOpenFiles || r.failure != nil {
		return false
	}
	file, err := r.src.Objects[w.object].handTo(r.to)
	if err != nil {
		r.failure = err
		return false
	}
	r.files[w.object] = file
	return true
}

// start starts as many jobs as it may.
func (r *reader) start() error {
	for len(r.inFlight) < maxJobsInFlight {
		if r.ctx.Err() != nil {
			return track.Cancelled(r.ctx)
		}
		pieces := r.planner.next()
		if r.failure != nil || len(pieces) == 0 {
			return r.failure
		}
		reads := make([]target.Read, len(pieces))
		for i, p := range pieces {
			w := &r.wants[p.want]
			into, err := w.Slice(p.at, p.size())
			if err != nil {
				return fmt.Errorf("tensor %q: %w", Clip(w.Name), err)
			}
			reads[i] = target.Read{File: r.files[w.object], Into: into, Rows: p.rows, Shared: w.shared}
		}
		r.inFlight = append(r.inFlight, job{pieces, r.to.StartRead(r.ctx, reads...)})
	}
	return nil
}

// finishOldest waits for a job, and returns the wants that it has completed.
func (r *reader) finishOldest() (arrived []int, err error) {
	j := r.inFlight[0]
	r.inFlight = r.inFlight[1:]
	n, err := j.request.Wait()
	switch {
	case r.ctx.Err() != nil:
		return nil, track.Cancelled(r.ctx)
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("the file shrank while it was being read (%s): %w", err.Error(), io.ErrUnexpectedEOF)
	case err != nil:
		return nil, err
	}
	r.done += n
	r.route = r.route.Add(j.request.Route())
	for _, p := range j.pieces {
		w := &r.wants[p.want]
		w.missing -= p.size()
		r.unread[w.object] -= p.size()
		if w.missing == 0 {
			arrived = append(arrived, p.want)
		}
		if r.unread[w.object] == 0 {
			err = cmp.Or(err, r.files[w.object].Close())
			delete(r.files, w.object)
		}
	}
	return arrived, err
}

func (r *reader) reportProgress() {
	if r.opts.OnProgress != nil {
		r.opts.OnProgress(r.done, r.total)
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
