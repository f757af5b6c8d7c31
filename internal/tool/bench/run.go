package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// Loops says how many passes to make.
type Loops struct{ WarmUp, Timed int }

// A Result is what [Rig.Run] measured. Its times and route cover the timed loops.
type Result struct {
	Cached       bool // reads found the file in the page cache
	Samples      measure.Samples
	Elapsed, CPU time.Duration
	Route        gds.Route
	Latency      Latency
	Ceilings     []*Ceiling
	Skipped      []string // what a file system could not do, a sentence each
}

// Run measures w. The ceilings take turns with it, so a machine whose speed drifts treats them alike.
// It calls progress before each loop, with the loop's number from 0.
func (r *Rig) Run(ctx context.Context, w Workload, loops Loops, progress func(loop int)) (Result, error) {
	if w.Read && w.Residency == PreferUncached {
		err := r.each(ctx, func(ctx context.Context, l *lane) error { return l.reset(ctx, Workload{Read: true}) })
		if errors.Is(err, ErrStaysCached) {
			w.Residency = Cached
		} else if err != nil {
			return Result{}, err
		}
	}
	result := Result{Cached: w.Residency == Cached, Ceilings: r.ceilings(w)}
	// A ceiling's first run only chooses its shape.
	if err := r.sampleCeilings(ctx, w, result.Ceilings); err != nil {
		return Result{}, err
	}
	for _, c := range result.Ceilings {
		c.Samples = nil
	}
	for loop := range loops.WarmUp + loops.Timed {
		progress(loop)
		timed := loop >= loops.WarmUp
		if timed {
			if err := r.sampleCeilings(ctx, w, result.Ceilings); err != nil {
				return Result{}, err
			}
		}
		sample, err := r.Pass(ctx, w)
		if err != nil {
			return Result{}, err
		}
		if timed {
			result.add(sample)
		}
	}
	var err error
	result.Latency, err = r.latency(ctx, w)
	for _, l := range r.lanes {
		result.Skipped = append(result.Skipped, l.scratch.Skipped()...)
	}
	slices.Sort(result.Skipped)
	result.Skipped = slices.Compact(result.Skipped)
	return result, err
}

func (r *Result) add(s Sample) {
	r.Samples = append(r.Samples, measure.RateOf(s.Bytes, s.Elapsed))
	r.Elapsed += s.Elapsed
	r.CPU += s.CPU
	r.Route = r.Route.Add(s.Route)
}
