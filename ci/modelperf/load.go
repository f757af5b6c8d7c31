package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A loading is the trial of loading one model with a new handle.
type loading struct {
	rig     *rig
	model   *model
	prepare func(context.Context) error

	closing measure.Samples // in milliseconds, from the warm-up on
	route   gds.Route
}

func (l *loading) run(ctx context.Context) (measure.Rate, error) {
	if err := l.prepare(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	h, err := gds.New(gds.Config{})
	if err != nil {
		return 0, err
	}
	got, err := safetensors.Load(ctx, h, l.model.Name(), nil)
	elapsed := time.Since(start)
	closing, closeErr := measure.Time(h.Close)
	if err != nil {
		return 0, errors.Join(err, closeErr)
	}
	l.closing, l.route = append(l.closing, measure.Rate(closing.Seconds()*1e3)), got.Route
	return measure.RateOf(l.model.bytes(), elapsed), errors.Join(closeErr, l.rig.verify(ctx, got, l.model))
}

func (r *rig) cached(ctx context.Context) (result, error) { return r.againstLoadFile(ctx, r.large, 6) }

func (r *rig) manySmall(ctx context.Context) (result, error) {
	m, err := createModel(ctx, r.dir, r.smallTensors, smallBytes)
	if err != nil {
		return result{}, err
	}
	res, err := r.againstLoadFile(ctx, m, 4)
	return res, errors.Join(err, m.Remove())
}

func (r *rig) againstLoadFile(ctx context.Context, m *model, atLeast float64) (result, error) {
	ours := &loading{rig: r, model: m, prepare: m.Warm}
	method := fmt.Sprintf("%s, cached. Counts gds.New, parsing and allocation, with PyTorch's allocator emptied; not the CUDA context or Close", m)
	res, err := r.compare(ctx, method, ours.run, atLeast, "load_file", func(ctx context.Context) (measure.Rate, error) {
		if err := m.Warm(ctx); err != nil {
			return 0, err
		}
		return r.askPython(m, "")
	})
	res.Method += fmt.Sprintf(". Route: %s", ours.route)
	res.Rows = append(res.Rows, newRow("Close", "ms", ours.closing[min(1, len(ours.closing)):]))
	return res, err
}

func (r *rig) uncached(ctx context.Context) (result, error) {
	r.stopPython() // pages that it has mapped cannot be evicted
	ours := &loading{rig: r, model: r.large, prepare: func(context.Context) error { return r.large.Evict() }}
	method := fmt.Sprintf("%s, evicted before each load, beside plain threads reading the same file", r.large)
	disk := measure.DirectRead(r.large.File)
	res, err := r.compare(ctx, method, ours.run, 0.95, "O_DIRECT", disk.Run)
	res.Method += fmt.Sprintf(" (%s). Route: %s", disk.Shape(), ours.route)
	return res, err
}
