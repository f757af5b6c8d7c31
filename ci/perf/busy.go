package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

func planBusy(ctx context.Context, p *plan) error {
	p.title, p.rounds = "Every P busy with other goroutines", p.diskRounds
	c, file, err := p.onGPU(ctx, p.cachedFile)
	if err != nil {
		return err
	}
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return err
	}
	f, err := h.Open(file.Name())
	if err != nil {
		return err
	}
	small, err := h.Alloc(pageBytes)
	if err != nil {
		return err
	}
	p.cleanup.add(small.Free)

	add := func(state string, spinners int) (rate, latency, whole *row) {
		rate = speed(ours, state+": cached "+sizeText(file.Size)+" to GPU")
		latency, whole = figure(state+": a 4 KiB read started just after it", milliseconds), figure(state+": the large read", milliseconds)
		rate.cold = spinners > 0 // the idle row warms the handle
		p.addMany(func(ctx context.Context) ([]float64, error) {
			if err := tile(small, c.zeros); err != nil {
				return nil, err
			}
			var waited, elapsed time.Duration
			_, err := c.fill(file.Size, matching(ctx, file), func(dst *gds.Buffer) (float64, error) {
				defer spin(spinners)()
				start := time.Now()
				large := f.StartRead(ctx, dst, 0)
				var err error
				waited, err = measure.Time(func() error { return await(f.StartRead(ctx, small, 0), latency) })
				err = errors.Join(err, await(large, rate))
				elapsed = time.Since(start)
				return 0, err
			})
			got := make([]byte, pageBytes)
			err = errors.Join(err, small.CopyTo(got), file.Pattern.Verify(ctx, got, 0))
			return []float64{float64(measure.RateOf(file.Size, elapsed)), millis(waited), millis(elapsed)}, err
		}, rate, latency, whole)
		return rate, latency, whole
	}
	idle, _, _ := add("Idle", 0)
	rate, latency, whole := add("Busy", runtime.GOMAXPROCS(0))
	p.want(
		ratioAtLeast(p.title, rate, 0.7, "the idle rate", idle),
		goal{
			work: p.title, text: "a small request is not stuck behind a large one (under half its time)",
			row: latency, lowestOf: []*row{whole}, holds: atMost(0.5),
		},
	)
	return nil
}

// spin returns once n goroutines are computing without a pause.
func spin(n int) (stop func()) {
	var stopped atomic.Bool
	var started, running sync.WaitGroup
	started.Add(n)
	for range n {
		running.Go(func() {
			started.Done()
			for !stopped.Load() {
				continue
			}
		})
	}
	started.Wait()
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}
