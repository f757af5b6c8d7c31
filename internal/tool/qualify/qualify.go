// Package qualify tries each kind of transfer on every route that a machine offers, verifies the bytes, and
// sets the speeds side by side.
package qualify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// Options say what to try.
type Options struct {
	Dir      string
	Bytes    int64 // of the largest transfers: a multiple of MinBytes
	IO       aio.Config
	GPUs     []int
	Modes    []gds.Mode   // tried on each GPU
	Engines  []aio.Engine // tried on host memory
	Progress func(what string)
}

// MinBytes is the size at which each kind of transfer still has several pieces.
const MinBytes = 1 << 20

// A Report is the outcome of a run.
type Report struct {
	Dir      string   `json:"dir"`
	Bytes    int64    `json:"bytes"`
	Cached   bool     `json:"cached"` // the file that was read would not leave the page cache
	Memories []Memory `json:"memories"`
}

// A Memory is one GPU, or the host.
type Memory struct {
	GPU     *gds.DeviceInfo `json:"gpu"` // nil for the host
	Results []Result        `json:"results"`
}

// A Status says how a transfer ended.
type Status string

// The statuses.
const (
	Verified    Status = "verified"
	Unavailable Status = "unavailable" // a forced setting that this machine does not offer
	Failed      Status = "failed"
)

// A Result is one kind of transfer under one setting.
type Result struct {
	Transfer       string       `json:"transfer"`
	Setting        string       `json:"setting"` // the mode on a GPU, and the engine on the host
	Status         Status       `json:"status"`
	Error          string       `json:"error,omitempty"`
	Bytes          int64        `json:"bytes"`
	BytesPerSecond measure.Rate `json:"bytes_per_second"`
	Route          gds.Route    `json:"route"`
}

// Count returns how many results have the given status.
func (r Report) Count(status Status) (n int) {
	for _, m := range r.Memories {
		for _, result := range m.Results {
			if result.Status == status {
				n++
			}
		}
	}
	return n
}

// A setting is a handle that is under test, or the reason why there is none.
type setting struct {
	target.Target
	name   string
	forced bool // the machine may lack it
	err    error
}

type run struct {
	Options
	source *measure.File // what every read is from
	cached bool
}

// Run fails only if it cannot go on. A transfer that fails is a result.
func Run(ctx context.Context, opts Options) (report Report, err error) {
	r := run{Options: opts}
	if r.source, err = measure.Create(ctx, opts.Dir, opts.Bytes, newPattern()); err != nil {
		return report, fmt.Errorf("make the test file: %w. Choose another folder with --dir, or a smaller --size", err)
	}
	defer func() { err = errors.Join(err, r.source.Remove()) }()
	report = Report{Dir: opts.Dir, Bytes: opts.Bytes}
	for _, ordinal := range opts.GPUs {
		info := &gds.DeviceInfo{Ordinal: ordinal}
		var settings []setting
		for _, mode := range opts.Modes {
			s := setting{name: mode.String(), forced: mode == gds.ModeDirect || mode == gds.ModeCuFile}
			if s.Target, s.err = target.New(true, gds.Config{Device: ordinal, Mode: mode, IO: opts.IO}); s.err == nil {
				*info = s.GPU.Device()
			}
			settings = append(settings, s)
		}
		report.Memories = append(report.Memories, r.tryAll(ctx, info, settings))
	}
	var settings []setting
	for _, engine := range opts.Engines {
		s, cfg := setting{name: engine.String(), forced: engine != aio.EngineThreads}, gds.Config{IO: opts.IO}
		cfg.IO.Engine = engine
		s.Target, s.err = target.New(false, cfg)
		settings = append(settings, s)
	}
	if len(settings) > 0 {
		report.Memories = append(report.Memories, r.tryAll(ctx, nil, settings))
	}
	report.Cached = r.cached
	return report, context.Cause(ctx)
}

// A new seed keeps what an earlier transfer left behind from passing.
func newPattern() measure.Pattern { return measure.Pattern(rand.Uint64()) }

// tryAll runs the settings one after another for each transfer, so that a disk whose speed drifts treats
// them alike. It closes their handles.
func (r *run) tryAll(ctx context.Context, gpu *gds.DeviceInfo, settings []setting) Memory {
	m := Memory{GPU: gpu}
	for _, t := range transfers {
		if gpu == nil && t.way.needsGPU() {
			continue
		}
		for _, s := range settings {
			if ctx.Err() == nil {
				r.Progress(fmt.Sprintf("%s, %s, %s", m.Name(), s.name, t.name))
				m.Results = append(m.Results, r.try(ctx, s, t))
			}
		}
	}
	for _, s := range slices.Backward(settings) {
		if s.err != nil {
			continue
		}
		if err := s.Close(); err != nil {
			m.Results = append(m.Results, Result{Transfer: "close", Setting: s.name, Status: Failed, Error: err.Error()})
		}
	}
	return m
}

func (r *run) try(ctx context.Context, s setting, t transfer) (result Result) {
	err := s.err
	// The small transfer pays for what is done once: opening cuFile, its trials, pinning.
	for _, size := range slices.Compact([]int64{MinBytes, r.Bytes}) {
		if err == nil {
			result, err = r.measure(ctx, s.Target, t, size)
		}
	}
	result.Transfer, result.Setting, result.Status = t.name, s.name, Verified
	if err != nil {
		result.Status, result.Error, result.BytesPerSecond = Failed, err.Error(), 0
		if s.forced && errors.Is(err, errors.ErrUnsupported) {
			result.Status = Unavailable
		}
	}
	return result
}
