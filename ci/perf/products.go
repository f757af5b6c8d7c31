package main

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

//go:embed products.py
var productsScript string

type products struct {
	Teraflops float64 `json:"teraflops"`
	LoadGBps  float64 `json:"load_gbps"`
}

// planProducts loads from PyTorch's own process, as a server does, and from this one, which has another context.
func planProducts(ctx context.Context, p *plan) error {
	p.title = "A loop of large matrix products beside a continuous load"
	c, file, err := p.onGPU(ctx, p.diskFile)
	if err != nil {
		return err
	}
	p.before, p.rounds = file.Warm, p.rig.rounds
	alone := &row{Name: "The loop alone", Role: ceiling, Unit: teraflops}
	torch, err := p.startTorch(ctx, productsScript, file.Name())
	if err != nil {
		alone.Role = peer
		p.add(alone, func(context.Context) (float64, error) { return 0, err })
		p.want(goal{work: p.title, text: "0.95x the loop alone", row: alone})
		return nil
	}
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return err
	}
	multiply := func(loading bool) (products, error) { return program.Ask[products](torch, loading, program.Timeout) }
	p.add(alone, func(context.Context) (float64, error) {
		got, err := multiply(false)
		return got.Teraflops, err
	})

	inside := figure("Beside loads through a Stream, in the same process", teraflops)
	p.addMany(func(context.Context) ([]float64, error) {
		got, err := multiply(true)
		return []float64{got.Teraflops, got.LoadGBps}, err
	}, inside, inside.beside("the loads", gbps))

	outside := figure("Beside plain loads, in another process", teraflops)
	loads := outside.beside("the loads", gbps)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		var got products
		rate, err := c.fill(file.Size, matching(ctx, file), func(dst *gds.Buffer) (_ float64, err error) {
			ended := make(chan error, 1)
			go func() {
				var err error
				got, err = multiply(false)
				ended <- err
			}()
			var loaded int64
			start := time.Now()
			for ; err == nil && (loaded == 0 || len(ended) == 0); loaded += file.Size {
				err = readFile(ctx, h, file, dst, loads)
			}
			return float64(measure.RateOf(loaded, time.Since(start))), errors.Join(err, <-ended)
		})
		return []float64{got.Teraflops, rate}, err
	}, outside, loads)
	p.want(
		ratioAtLeast(p.title+", in the same process", inside, 0.95, "the loop alone", alone),
		ratioAtLeast(p.title+", in another process", outside, 0.95, "the loop alone", alone),
	)
	return nil
}
