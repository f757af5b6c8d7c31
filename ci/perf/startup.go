package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"github.com/penstock-go/penstock/gds"
)

func planStartup(ctx context.Context, p *plan) error {
	p.title = "gds.New and a first 1 MiB read, the context already there"
	c, file, err := p.onGPU(ctx, p.cachedFile)
	if err != nil {
		return err
	}
	took, loaded := figure("gds.New, Open and the read", milliseconds), figure("libcufile loaded but not used (1 is yes)", number)
	var first float64
	p.addMany(func(ctx context.Context) ([]float64, error) {
		var staged bool
		ms, err := c.fill(1<<20, matching(ctx, file), func(dst *gds.Buffer) (float64, error) {
			start := time.Now()
			h, err := gds.New(gds.Config{Device: p.device})
			if err != nil {
				return 0, err
			}
			err = readFile(ctx, h, file, dst, took)
			ms := millis(time.Since(start))
			staged = h.Stats().BytesByPath[string(gds.PathStaged)] == dst.Len()
			return ms, errors.Join(err, h.Close())
		})
		if first == 0 {
			first = ms
		}
		took.Note += "; the warm-up took " + milliseconds.format(first)
		mapped, mapsErr := os.ReadFile("/proc/self/maps")
		var inVain float64
		if staged && bytes.Contains(mapped, []byte("libcufile")) {
			inVain = 1
		}
		return []float64{ms, inVain}, errors.Join(err, mapsErr)
	}, took, loaded)
	p.want(
		goal{work: p.title, text: "under 20 ms", row: took, holds: atMost(20)},
		goal{work: p.title, text: "cuFile is not opened unless it is used (0 times)", row: loaded, holds: atMost(0)},
	)
	return nil
}
