package bench

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// latencyTime is how long the latency pass goes on starting calls.
const latencyTime = time.Second

// Latency holds the times of blocking calls for one block each, made by many callers at once.
type Latency struct {
	BlockBytes int64
	Callers    int             // for each target
	Times      []time.Duration // sorted
}

// Percentile returns the time that p percent of the calls did not exceed.
func (l Latency) Percentile(p int) time.Duration {
	return l.Times[max((len(l.Times)*p+99)/100-1, 0)]
}

// latency is a pass of its own, because a call and two clock readings for each block would slow the timed
// ones. It moves no block twice, so an uncached read stays uncached. A write overwrites, and is not synced.
func (r *Rig) latency(ctx context.Context, w Workload) (Latency, error) {
	cfg := r.lanes[0].memory.describe().IO
	spans := w.spans(r.setup.Bytes, int64(cfg.BlockSize))
	result := Latency{BlockBytes: int64(cfg.BlockSize), Callers: min(cfg.QueueDepth*cfg.Parallelism, len(spans))}
	if w.RandomBytes != 0 {
		result.BlockBytes = w.RandomBytes
	}
	result.BlockBytes = min(result.BlockBytes, r.setup.Bytes)
	err := r.each(ctx, func(ctx context.Context, l *lane) error {
		if w.Read {
			return l.reset(ctx, Workload{Read: true, Residency: w.Residency})
		}
		_ = l.scratch.Evict() // validation has cached the file. On tmpfs that makes no difference
		return nil
	})
	if err != nil {
		return result, err
	}
	times := make([][]time.Duration, len(r.lanes))
	err = r.withFiles(ctx, w.Read, func(files []file) error {
		return r.each(ctx, func(ctx context.Context, l *lane) (err error) {
			times[l.index], err = timeCalls(ctx, files[l.index], spans, result.Callers)
			return err
		})
	})
	result.Times = slices.Concat(times...)
	slices.Sort(result.Times)
	return result, err
}

// timeCalls makes at least one call for each caller.
func timeCalls(ctx context.Context, f file, spans []span, callers int) ([]time.Duration, error) {
	times := make([]time.Duration, len(spans))
	var next atomic.Int64
	begin := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= len(spans) {
					break
				}
				start := time.Since(begin)
				if err := f.move(spans[i]); err != nil {
					return err
				}
				end := time.Since(begin)
				if times[i] = end - start; end > latencyTime {
					break
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return times[:min(int(next.Load()), len(spans))], err
}
