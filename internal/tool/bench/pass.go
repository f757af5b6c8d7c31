package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
)

// rangesPerRequest is large enough that a request's own cost vanishes, and small enough that the disk is
// at work while the later requests are being started.
const rangesPerRequest = 8192

// A Sample is one timed pass over all the targets.
type Sample struct {
	Bytes        int64
	Elapsed, CPU time.Duration
	Route        gds.Route // for the host, only IO and Fallbacks are set
}

// Pass does the workload once. Preparing the files, opening them and validating are not timed.
func (r *Rig) Pass(ctx context.Context, w Workload) (Sample, error) {
	sample := Sample{Bytes: r.setup.Bytes * int64(len(r.lanes))}
	requests, routes := make([][]starter, len(r.lanes)), make([]gds.Route, len(r.lanes))
	if err := r.each(ctx, func(ctx context.Context, l *lane) error { return l.reset(ctx, w) }); err != nil {
		return sample, err
	}
	err := r.withFiles(ctx, w.Read, func(files []file) error {
		err := r.each(ctx, func(_ context.Context, l *lane) (err error) {
			requests[l.index], err = plan(files[l.index], w, r.setup.Bytes)
			return err
		})
		if err != nil {
			return err
		}
		cpu, start := cpuTime(), time.Now()
		err = r.each(ctx, func(ctx context.Context, l *lane) (err error) {
			if routes[l.index], err = runAll(ctx, requests[l.index]); err == nil && !w.Read {
				err = files[l.index].Sync()
			}
			return err
		})
		sample.Elapsed, sample.CPU = time.Since(start), cpuTime()-cpu
		return err
	})
	if err != nil {
		return sample, err
	}
	for _, l := range r.lanes {
		l.filled, sample.Route = true, sample.Route.Add(routes[l.index])
	}
	if w.Validate {
		err = r.each(ctx, func(ctx context.Context, l *lane) error { return l.validate(ctx, w.Read) })
	}
	return sample, err
}

// WarmUp writes or reads the start of each file, so that a new handle has set itself up before a pass.
func (r *Rig) WarmUp(ctx context.Context, read bool) error {
	// A GPU handle pins each staging buffer when it first needs it.
	start := span{0, min(r.setup.Bytes, 4<<20)}
	if r.setup.GPU {
		start.n = min(r.setup.Bytes, pinnedBytes)
	}
	if read {
		if err := r.each(ctx, func(ctx context.Context, l *lane) error { return l.ensureFilled(ctx) }); err != nil {
			return err
		}
	}
	return r.withFiles(ctx, read, func(files []file) error {
		return r.each(ctx, func(_ context.Context, l *lane) error { return files[l.index].move(start) })
	})
}

func (r *Rig) withFiles(ctx context.Context, read bool, do func([]file) error) error {
	files := make([]file, len(r.lanes))
	err := r.each(ctx, func(_ context.Context, l *lane) (err error) {
		files[l.index], err = l.memory.open(l.scratch.Name(), read)
		return err
	})
	if err == nil {
		err = do(files)
	}
	for _, f := range files {
		if f.File != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}

func (l *lane) ensureFilled(ctx context.Context) (err error) {
	if !l.filled {
		err = l.scratch.Fill(ctx)
		l.filled = err == nil
	}
	return err
}

// reset puts the file and the memory in the state from which w starts.
func (l *lane) reset(ctx context.Context, w Workload) error {
	if !w.Read {
		l.filled = false
		return l.scratch.Clear()
	}
	if err := l.ensureFilled(ctx); err != nil {
		return err
	}
	if w.Validate { // or a read that moved nothing would pass
		if err := l.memory.fill(ctx, ^l.scratch.Pattern); err != nil {
			return err
		}
	}
	if w.Residency == Cached {
		return l.scratch.Warm(ctx)
	}
	err := l.scratch.Evict()
	if err == nil {
		return nil
	}
	if cached, _ := l.scratch.CachedBytes(); cached > 0 {
		return fmt.Errorf("%w, as on tmpfs. Use a folder on a disk", ErrStaysCached)
	}
	return err
}

func (l *lane) validate(ctx context.Context, read bool) (err error) {
	if read {
		err = l.memory.verify(ctx, l.scratch.Pattern)
	} else {
		err = l.scratch.Check(ctx)
	}
	if err != nil {
		return fmt.Errorf("validation failed: %w", err)
	}
	return nil
}

// spans cuts the file into w's pieces, or if it has none into pieces of the given size.
func (w Workload) spans(total, piece int64) []span {
	if w.RandomBytes == 0 {
		return cut(total, piece)
	}
	spans := cut(total, w.RandomBytes)
	rand.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	return spans
}

func plan(f file, w Workload, total int64) (requests []starter, err error) {
	for spans := range slices.Chunk(w.spans(total, total), rangesPerRequest) {
		start, err := f.prepare(spans)
		if err != nil {
			return nil, err
		}
		requests = append(requests, start)
	}
	return requests, nil
}

// runAll starts every request before it waits for one, so the handle's queues stay full.
func runAll(ctx context.Context, requests []starter) (total gds.Route, first error) {
	started := make([]target.Request, len(requests))
	for i, start := range requests {
		started[i] = start(ctx)
	}
	for _, request := range started {
		_, err := request.Wait()
		total, first = total.Add(request.Route()), cmp.Or(first, err)
	}
	return total, first
}
