package gds

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A streamSide is what a handle's streams share: staging memory, and workers for the files.
//
// It shares nothing with plain requests, whose workers wait for CUDA. A stream that is held until a
// chunk has been read can hold up every other CUDA call, so whoever reads that chunk must make none.
type streamSide struct {
	mu      sync.Mutex
	open    map[*Stream]struct{}
	closing sync.WaitGroup // counts the streams that are not yet released

	memory        *gpu.Pinned // nil until the first stream
	cededBytes    int         // what the sources have pinned of the streams' share
	arena         *arena
	engines       *hostio.Engines
	reads, writes chan *fileJob
	workers       sync.WaitGroup
	errs          []error
}

// A fileJob moves one block between its files and staging.
type fileJob struct {
	req     *track.Request
	parts   []part
	staging []byte
	tally   route.Tally
	done    *sync.WaitGroup
}

// add enters a new stream. The first one pins the staging memory, so that no request has to.
func (s *streamSide) add(stream *Stream) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory == nil {
		if err := s.start(stream.h); err != nil {
			return err
		}
	}
	s.open[stream] = struct{}{}
	s.closing.Add(1)
	return nil
}

func (s *streamSide) start(h *Handle) (err error) {
	if s.engines, err = h.system.NewEngines(hostio.Config(h.cfg.IO)); err != nil {
		return err
	}
	size := int(h.cfg.StagingBytes/2)&^(hostmem.MaxAlign-1) - s.cededBytes
	if s.memory, err = h.device.Pin(size, &h.ledger.Counters.Pinned); err != nil {
		return errors.Join(err, s.engines.Close())
	}
	s.open, s.arena = map[*Stream]struct{}{}, newArena(size, maxLeases)
	s.reads, s.writes = make(chan *fileJob, maxLeases), make(chan *fileJob, maxLeases)
	workers := h.cfg.IO.Parallelism
	s.errs = make([]error, workers+1)
	for i := range workers {
		s.workers.Go(func() { s.errs[i] = s.work(h, s.writes) })
	}
	// One more takes only reads, as all the others can be waiting for the disk to take writes.
	if s.engines.AddStandby() {
		s.workers.Go(func() { s.errs[workers] = s.work(h, nil) })
	}
	return nil
}

func (s *streamSide) submit(job *fileJob) {
	if job.req.Write {
		s.writes <- job
	} else {
		s.reads <- job
	}
}

// work runs jobs until reads is closed.
func (s *streamSide) work(h *Handle, writes <-chan *fileJob) error {
	var files fileSide
	files.init(&h.cfg.IO, s.engines)
	files.lane.Urgent = true
	for {
		var job *fileJob
		select {
		case job = <-s.reads:
		case job = <-writes:
		}
		if job == nil {
			return files.lane.Close()
		}
		job.run(&files)
	}
}

func (j *fileJob) run(files *fileSide) {
	defer j.done.Done()
	if j.req.Context.Err() != nil {
		for i := range j.parts {
			j.parts[i].n, j.parts[i].err = 0, track.Cancelled(j.req.Context)
		}
		return
	}
	j.req.Issue()
	for _, p := range j.parts {
		hostio.ReserveFor(p.file.host, j.req, p.Piece)
	}
	files.move(j.req.Write, j.parts, j.staging, &j.tally)
}

// remove reports whether the stream was still there. If so, the caller releases it.
func (s *streamSide) remove(stream *Stream) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, there := s.open[stream]
	delete(s.open, stream)
	return there
}

// close runs when no request is pending, and no stream can be added.
func (s *streamSide) close() (err error) {
	if s.memory == nil {
		return nil
	}
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, stream := range open {
		if s.remove(stream) {
			err = errors.Join(err, stream.release())
		}
	}
	s.closing.Wait()
	close(s.reads)
	s.workers.Wait()
	return errors.Join(err, errors.Join(s.errs...), s.engines.Close(), s.memory.Free())
}
