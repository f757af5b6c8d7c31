// Package tune searches for the settings that move data fastest between some disks and memory.
package tune

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tool/bench"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// probeBytes is the size at which a disk's speed is estimated, and the least to which a trial shrinks.
const probeBytes = 32 << 20

// Options say what to tune. At least one of Read and Write is set.
type Options struct {
	Setup       bench.Setup
	Read, Write bool
	Sweep       []aio.Config // nil for the default space
	Time        time.Duration
	Loops       int // passes in a trial, for each direction; zero means one
	// MayShrink allows trials of less than Setup.Bytes, where the disk is too slow for Time.
	MayShrink bool
	Progress  func(Step)
}

// Run searches. It starts no trial that it does not expect to end in time, but always makes one.
func Run(ctx context.Context, o Options) (result Result, err error) {
	deadline := time.Now().Add(o.Time)
	s := search{space: o.Sweep, progress: o.Progress, left: func() time.Duration { return time.Until(deadline) }}
	if o.Sweep == nil {
		s.space, s.keepFirst = defaultSpace(), true
	}
	if err := o.Setup.CheckRoom(); err != nil {
		return result, err
	}
	probe, err := o.probe(ctx)
	if err != nil {
		return result, err
	}
	if o.MayShrink && o.Setup.Bytes > probeBytes {
		// With a quarter to spare, for candidates that are slower than the defaults.
		perTrial := s.left().Seconds() * 0.75 / float64(len(s.space)+finalists*(minWins+1)) / float64(max(o.Loops, 1))
		fits := int64(probeBytes*perTrial/probe.Seconds()) &^ (8<<20 - 1)
		o.Setup.Bytes = min(o.Setup.Bytes, max(fits, probeBytes))
	}
	rig, err := bench.NewRig(ctx, o.Setup)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	s.try = func(ctx context.Context, cfg aio.Config) (Score, error) { return o.try(ctx, rig, cfg) }
	result, err = s.run(ctx)
	result.Bytes = o.Setup.Bytes
	return result, err
}

// probe returns the time that a trial of probeBytes spends on transfers. It always reads, and validates,
// so a folder that lives in memory or gives back wrong bytes is refused before the search.
func (o Options) probe(ctx context.Context) (elapsed time.Duration, err error) {
	o.Setup.Bytes = min(o.Setup.Bytes, probeBytes)
	rig, err := bench.NewRig(ctx, o.Setup)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	if err := rig.WarmUp(ctx, !o.Write); err != nil {
		return 0, err
	}
	var write, read bench.Sample
	if o.Write {
		if write, err = rig.Pass(ctx, bench.Workload{}); err != nil {
			return 0, err
		}
	}
	read, err = rig.Pass(ctx, bench.Workload{Read: true, Residency: bench.Uncached, Validate: true})
	if !o.Read {
		return write.Elapsed, err
	}
	return write.Elapsed + read.Elapsed, err
}

func (o Options) try(ctx context.Context, rig *bench.Rig, cfg aio.Config) (score Score, err error) {
	if err := rig.Configure(ctx, cfg); err != nil {
		return score, err
	}
	score.InForce = rig.Describe()[0].IO
	rate := func(w bench.Workload) (measure.Rate, error) {
		var moved int64
		var elapsed time.Duration
		for range max(o.Loops, 1) {
			sample, err := rig.Pass(ctx, w)
			if err != nil {
				return 0, err
			}
			moved += sample.Bytes
			elapsed += sample.Elapsed
		}
		return measure.RateOf(moved, elapsed), nil
	}
	if err = rig.WarmUp(ctx, !o.Write); err == nil && o.Write {
		score.Write, err = rate(bench.Workload{})
	}
	if err == nil && o.Read {
		score.Read, err = rate(bench.Workload{Read: true, Residency: bench.Uncached})
	}
	return score, err
}
