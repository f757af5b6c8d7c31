package main

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/penstock-go/penstock/ci/internal/procfile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

func planMemory(ctx context.Context, p *plan) error {
	p.title, p.rounds = "Ten times the bytes", p.diskRounds
	c, file, err := p.onGPU(ctx, p.cachedFile)
	if err != nil {
		return err
	}
	sizes := [2]int64{file.Size / 10, file.Size}
	var memory, allocations [2]*row
	for i, size := range sizes {
		memory[i] = figure("Peak host memory added, "+sizeText(size), mebibytes)
		allocations[i] = figure("Go allocations, "+sizeText(size), number)
	}
	memory[0].cold = true
	perChunk := figure("Go allocations for each further chunk", number)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		var costs [2]cost
		for i, size := range sizes {
			_, err := c.fill(size, matching(ctx, file), func(dst *gds.Buffer) (_ float64, err error) {
				costs[i], err = p.costOfRead(ctx, file, dst, memory[i])
				return 0, err
			})
			if err != nil {
				return nil, err
			}
		}
		small, large := costs[0], costs[1]
		further := max(0, large.allocations-small.allocations) / (large.chunks - small.chunks)
		return []float64{small.mebibytes, large.mebibytes, small.allocations, large.allocations, further}, nil
	}, memory[0], memory[1], allocations[0], allocations[1], perChunk)
	p.want(
		goal{work: p.title, text: "the same host memory, within 10%", row: memory[1], lowestOf: memory[:1], holds: atMost(1.1)},
		goal{work: p.title, text: "no Go allocation per chunk (under 0.05)", row: perChunk, holds: atMost(0.05)},
	)
	return nil
}

type cost struct{ mebibytes, allocations, chunks float64 }

// costOfRead reads twice with a new handle, because watching the memory allocates.
func (p *plan) costOfRead(ctx context.Context, file *measure.File, dst *gds.Buffer, r *row) (_ cost, err error) {
	debug.FreeOSMemory()
	base, err := residentBytes()
	if err != nil {
		return cost{}, err
	}
	h, err := gds.New(gds.Config{Device: p.device})
	if err != nil {
		return cost{}, err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	f, err := h.Open(file.Name())
	if err != nil {
		return cost{}, err
	}
	request := f.StartRead(ctx, dst, 0)
	peak, peakErr := peakResident(request.Done())
	if err := errors.Join(await(request, r), peakErr); err != nil {
		return cost{}, err
	}
	r.Note = "resident set; " + sizeText(h.Stats().PinnedBytes) + " pinned"

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = f.ReadAt(dst, 0)
	runtime.ReadMemStats(&after)
	return cost{
		mebibytes:   float64(peak-base) / (1 << 20),
		allocations: float64(after.Mallocs - before.Mallocs),
		chunks:      float64(dst.Len()) / float64(h.Config().IO.BlockSize),
	}, err
}

func planModelMemory(ctx context.Context, p *plan) error {
	c, m, err := p.withModel(ctx, "dense")
	if err != nil {
		return err
	}
	p.title = "A whole model against four of its layers"
	p.addMemoryRows(c, m, func(ctx context.Context, opts *safetensors.LoadOptions) (*safetensors.Model, usage, error) {
		return c.load(ctx, m.Dir, opts)
	})
	return nil
}

// A modelLoader loads a model with a new handle.
type modelLoader func(context.Context, *safetensors.LoadOptions) (*safetensors.Model, usage, error)

func (p *plan) addMemoryRows(c *card, m *model, load modelLoader) {
	p.rounds = p.diskRounds
	layers := func(t safetensors.Info) bool { return strings.Contains(t.Name, "0.") } // 0, 10, 20 and 30
	part := *m
	part.tensors = maps.Clone(m.tensors)
	maps.DeleteFunc(part.tensors, func(_ string, t placed) bool { return !layers(t.Info) })
	add := func(m *model, opts *safetensors.LoadOptions) *row {
		return p.add(figure("Peak host memory added, "+m.String(), mebibytes), func(ctx context.Context) (float64, error) {
			// The driver's books on so much GPU memory are not the loader's doing.
			bare, err := c.handle.Alloc(m.bytes(whole))
			if err != nil {
				return 0, err
			}
			debug.FreeOSMemory()
			base, baseErr := residentBytes()
			if err := errors.Join(baseErr, bare.Free()); err != nil {
				return 0, err
			}
			var got *safetensors.Model
			done := make(chan struct{})
			go func() {
				defer close(done)
				got, _, err = load(ctx, opts)
			}()
			peak, peakErr := peakResident(done)
			if <-done; err != nil {
				return 0, err
			}
			return float64(peak-base) / (1 << 20), errors.Join(peakErr, c.verifyModel(ctx, m, whole, got))
		})
	}
	small := add(&part, &safetensors.LoadOptions{Filter: layers})
	p.want(goal{work: p.title, text: "the same host memory, within 10%", row: add(m, nil), lowestOf: []*row{small}, holds: atMost(1.1)})
}

func residentBytes() (int64, error) { return procfile.Bytes("/proc/self/status", "VmRSS") }

func peakResident(done <-chan struct{}) (peak int64, err error) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for last := false; !last && err == nil; {
		select {
		case <-ticker.C:
		case <-done:
			last = true
		}
		var now int64
		now, err = residentBytes()
		peak = max(peak, now)
	}
	return peak, err
}
