package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	maxJobsInFlight = 16
	// Jobs end in order. While the oldest waits for a connection that has stalled, hundreds of others need work.
	maxSourceJobsInFlight = 64
	// maxOpenFiles bounds the files that the handle has open. It is more than parallelFiles. A load in the order of tensors
	// that lie in pieces keeps coming back to every file, and may have maxRevisitedFiles.
	maxOpenFiles      = 16
	maxRevisitedFiles = 128
)

// A Run is where a plan's bytes come from and go to, and who is told. Any function may be nil.
type Run struct {
	Files []*storage.Object // as the pieces number them
	To    target.Target

	OnProgress func(done, total int64)
	// OnDamage is given the error of a damaged piece. If it returns nil, the load goes on.
	OnDamage func(*tensor.Entry, error) error
	// Confirm is called once all the bytes have arrived, before the last tensors are handed over.
	Confirm func(context.Context) error
}

// A reader keeps the jobs of one load in flight.
type reader struct {
	*Plan
	Run
	ctx       context.Context
	cancel    context.CancelFunc
	scheduler *scheduler

	open       map[int]target.File // on the handle, by file
	counts     []readCounts        // by file
	maxOpen    int
	fromSource bool
	inFlight   []job // oldest first
	failure    error // of a read that admit put off
	done       int64 // bytes of reads
	reported   int64 // by reportUntil
	route      gds.Route

	scratchBytes int64         // of the gathers in flight
	populating   chan struct{} // has an element for each range that is being populated

	hashers map[int]*fileHasher // by file
	hashing sync.WaitGroup
	damaged map[int]bool // the files of which OnDamage has been told
}

// readCounts counts the reads of a file that have not arrived, and those of them that have been started.
type readCounts struct{ unread, begun int }

type job struct {
	steps     []step
	request   target.Request
	hashes    []*hashTask
	populated *sync.WaitGroup // may be nil
}

// newReader reads in the order of the tensors if place is set, which it asks before each of their reads. It fails if a
// file is known to have changed, before any memory is written.
func newReader(ctx context.Context, p *Plan, run Run, jobBytes int64, place func(tensor int) bool) (*reader, error) {
	r := &reader{Plan: p, Run: run, open: map[int]target.File{}, maxOpen: maxOpenFiles, counts: make([]readCounts, len(run.Files))}
	r.populating = make(chan struct{}, runtime.GOMAXPROCS(0))
	inOrder := place != nil
	if !inOrder {
		p.reads = sortByFile(p.reads, len(run.Files))
	} else if !isByFile(p.reads) {
		r.maxOpen = maxRevisitedFiles
	}
	hashed := p.orderHashes() // again, as the reads may have been sorted
	if fitsCache(run.Files, p.hostBytes(inOrder)) {
		markFills(p.reads)
	}
	for i := range p.reads {
		if p.reads[i].missing > 0 {
			r.counts[p.reads[i].file].unread++
		}
	}
	for file, count := range r.counts {
		if count.unread == 0 {
			continue
		}
		if err := run.Files[file].CheckUnchanged(false); err != nil {
			return nil, err
		}
	}
	r.hashers, r.damaged = map[int]*fileHasher{}, map[int]bool{}
	for file, order := range hashed {
		stated := p.rules.Hashes[file]
		r.hashers[file] = &fileHasher{hashOrder: order, file: run.Files[file], stated: stated, sum: stated.New(stated.Size)}
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.scheduler = newScheduler(p.reads, jobBytes, inOrder, func(next *read) bool {
		if r.mustWaitForScratch(next) || next.missing > 0 && !r.ensureOpen(next.file) || inOrder && !place(next.tensor) {
			return false
		}
		if next.missing > 0 {
			r.counts[next.file].begun++
		}
		return true
	})
	return r, nil
}

// ensureOpen reports whether the handle has the file open, after opening it if there is room.
func (r *reader) ensureOpen(file int) bool {
	if r.open[file] != nil {
		return true
	}
	if len(r.open) >= maxRevisitedFiles {
		r.closeIdle()
	}
	// This cannot stall the load: with nothing in flight, only the files in rotation are open, or else all are idle.
	if len(r.open) >= r.maxOpen || r.failure != nil {
		return false
	}
	opened, err := r.Files[file].OpenOn(r.ctx, r.To)
	if err != nil {
		r.failure = err
		return false
	}
	r.open[file] = opened
	r.fromSource = r.fromSource || !r.Files[file].Local()
	return true
}

// closeIdle closes a file that nothing is reading, if there is one.
func (r *reader) closeIdle() {
	for file := range r.open {
		if r.counts[file].begun == 0 {
			r.failure = cmp.Or(r.failure, r.close(file))
			return
		}
	}
}

func (r *reader) close(file int) error {
	defer delete(r.open, file)
	return r.open[file].Close()
}

// start starts as many jobs as it may.
func (r *reader) start() error {
	for len(r.inFlight) < maxJobsInFlight || r.fromSource && len(r.inFlight) < maxSourceJobsInFlight {
		if r.ctx.Err() != nil {
			return track.Cancelled(r.ctx)
		}
		steps := r.scheduler.next()
		if r.failure != nil || len(steps) == 0 {
			return r.failure
		}
		ranges := make([]target.Read, len(steps))
		for i, st := range steps {
			if err := r.fill(&ranges[i], st); err != nil {
				return fmt.Errorf("tensor %q: %w", tensor.Clip(r.Tensors[r.reads[st.read].tensor].Name), err)
			}
		}
		next := job{steps: steps, populated: r.populate(ranges), request: r.To.StartRead(r.ctx, ranges...)}
		if len(r.hashers) > 0 {
			r.startHashes(&next, ranges)
		}
		r.inFlight = append(r.inFlight, next)
		if next.populated != nil && r.inFlight[0].ended() {
			break // populating takes time, and tensors are waiting to be handed over
		}
	}
	return nil
}

// fill turns a step into a range for the handle.
func (r *reader) fill(to *target.Read, st step) (err error) {
	of := &r.reads[st.read]
	*to = target.Read{File: r.open[of.file], Rows: st.rows, Shared: of.shared}
	to.Sums, to.Keep, to.Landing.Spacing, to.Fill = of.sums, of.keep, of.landing, of.fill
	pos, end := st.pos, st.pos+bytesOf(st.rows) // among the read's packed bytes
	switch {
	case of.gather != nil:
		if to.Into.Host, err = r.scratchOf(of); err == nil {
			to.Into.Host = to.Into.Host[pos:end]
		}
		return err
	case of.keep == dropAll:
		to.Into.Host = []byte{}
		return nil
	case of.keep != nil:
		pos, end = 0, bytesOf(aio.Rows(*of.keep))
	case of.landing.Strided():
		to.Landing.Skip = pos % of.landing.Size
	}
	start := of.landing.Distance(pos - to.Landing.Skip)
	to.Into, err = r.Tensors[of.tensor].memory().Slice(of.at+start, of.landing.Span(end)-start)
	return err
}

// finishOldest waits for a job, and returns the tensors that it has completed. They have been verified.
func (r *reader) finishOldest() (arrived []int, err error) {
	j := r.inFlight[0]
	if r.fromSource && r.OnProgress != nil {
		r.reportUntil(j.request.Done())
	}
	r.inFlight = r.inFlight[1:]
	n, err := j.wait()
	switch {
	case r.ctx.Err() != nil:
		return nil, track.Cancelled(r.ctx)
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("the file shrank while it was being read (%s): %w", err.Error(), io.ErrUnexpectedEOF)
	case err != nil:
		return nil, err
	}
	for _, task := range j.hashes {
		<-task.done
	}
	r.done += n
	r.route = r.route.Add(j.request.Route())
	touched := map[int]bool{}
	for _, st := range j.steps {
		of := &r.reads[st.read]
		touched[of.file] = true
		if of.missing -= bytesOf(st.rows); of.missing == 0 {
			of.sums = nil
			r.counts[of.file].unread--
			r.counts[of.file].begun--
			if of.gather != nil && err == nil {
				err = r.finishGather(of)
			}
		}
		t := &r.Tensors[of.tensor]
		if t.missing -= bytesOf(st.rows); t.missing == 0 {
			arrived = append(arrived, of.tensor)
		}
	}
	for file := range touched {
		// A program that saves in place would leave a mix of two models, which only checksums could show otherwise.
		err = cmp.Or(err, r.Files[file].CheckUnchanged(true))
		if r.counts[file].unread == 0 {
			err = cmp.Or(err, r.close(file))
		}
	}
	for i := 0; i < len(arrived) && err == nil; i++ {
		err = r.verify(&r.Tensors[arrived[i]])
	}
	// A block's checksum names the tensor, so it has come first.
	for _, task := range j.hashes {
		if !r.damaged[task.file] || !errors.Is(task.err, tensor.ErrChecksum) {
			err = cmp.Or(err, task.err)
		}
	}
	if err == nil && r.Confirm != nil && len(r.inFlight) == 0 && len(r.open) == 0 && !slices.ContainsFunc(r.counts, func(c readCounts) bool { return c.unread > 0 }) {
		err = r.Confirm(r.ctx)
	}
	return arrived, err
}

// reportProgress counts in the tensors' bytes, of which the reads can have more.
func (r *reader) reportProgress() {
	if r.OnProgress != nil {
		high, low := bits.Mul64(uint64(max(r.done, r.reported)), uint64(r.Bytes))
		done, _ := bits.Div64(high, low, uint64(max(r.readBytes, 1)))
		r.OnProgress(int64(done), r.Bytes)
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
		r.reported = min(arrived, r.readBytes-1) // the last byte waits for the checks
		r.reportProgress()
	}
}

// stop ends a load at any point. When it returns, no read touches any tensor.
func (r *reader) stop() {
	r.cancel()
	// Anything is left only if the load has failed, or its caller has had enough. No error matters then.
	for _, j := range r.inFlight {
		_, _ = j.wait()
	}
	r.hashing.Wait()
	for _, f := range r.open {
		_ = f.Close()
	}
}
