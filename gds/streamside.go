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
)

const (
	// Each chunk costs its stream two callbacks, which take as long as a copy of 4 MiB. Several workers
	// share its file side.
	maxStreamChunkBytes = 16 << 20
	minStreamChunks     = 4
)

// A streamSide is what a handle's streams share: staging memory, and workers for the files.
//
// It shares nothing with plain requests, whose workers wait for CUDA. A stream that is held until a
// chunk has been read can hold up every other CUDA call, so whoever reads that chunk must make none.
type streamSide struct {
	mu      sync.Mutex
	open    map[*Stream]struct{}
	closing sync.WaitGroup // counts the streams that are not yet released

	memory     *gpu.Pinned // nil until the first stream
	arena      *arena
	chunkBytes int64
	engines    *hostio.Engines
	jobs       chan *fileJob
	workers    sync.WaitGroup
	errs       []error
}

// A fileJob moves one part between its file and staging.
type fileJob struct {
	write   bool
	parts   [1]part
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
	if s.engines, err = hostio.NewEngines(hostio.Config(h.cfg.IO)); err != nil {
		return err
	}
	size := int(h.cfg.StagingBytes/2) &^ (hostmem.MaxAlign - 1)
	if s.memory, err = h.device.Pin(size, &h.ledger.Counters.Pinned); err != nil {
		return errors.Join(err, s.engines.Close())
	}
	s.open, s.arena, s.jobs = map[*Stream]struct{}{}, newArena(size), make(chan *fileJob, maxLeases)
	s.chunkBytes = int64(max(min(maxStreamChunkBytes, size/minStreamChunks)&^(hostmem.MaxAlign-1), hostmem.MaxAlign))
	s.errs = make([]error, h.cfg.IO.Parallelism)
	for i := range s.errs {
		s.workers.Go(func() {
			var files fileSide
			files.init(&h.cfg.IO, s.engines)
			files.lane.Urgent = true
			for job := range s.jobs {
				files.move(job.write, job.parts[:], job.staging, &job.tally)
				job.done.Done()
			}
			s.errs[i] = files.lane.Close()
		})
	}
	return nil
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
	close(s.jobs)
	s.workers.Wait()
	return errors.Join(err, errors.Join(s.errs...), s.engines.Close(), s.memory.Free())
}
