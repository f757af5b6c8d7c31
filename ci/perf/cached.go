package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

func planCached(ctx context.Context, p *plan) error {
	p.title = fmt.Sprintf("Cached %s file to GPU", sizeText(p.size))
	c, file, err := p.onGPU(ctx, p.cachedFile)
	if err != nil {
		return err
	}
	link, err := p.addPinnedCopy(c)
	if err != nil {
		return err
	}
	ceilings := []*row{link, p.addCeiling("Page cache read, 16 threads", measure.CachedRead(file))}
	read, readErr := p.addRead("Penstock", c, file, aio.Config{})
	streamed, streamErr := p.addStream(c, file)
	packed, scattered, rangesErr := p.addRanges(c, file)
	if err := errors.Join(readErr, streamErr, rangesErr, p.addStreamRanges(c, file)); err != nil {
		return err
	}
	for _, settings := range p.sweep {
		name := fmt.Sprintf("Penstock, %d workers x %s", settings.Parallelism, sizeText(int64(settings.BlockSize)))
		if _, err := p.addRead(name, c, file, settings); err != nil {
			return err
		}
	}
	oneCall, threaded := p.addCuFile(c, file)
	gdsio := p.addGdsio(file)
	p.addReadFile(c, file)

	ranges := fmt.Sprintf("%d scattered cached 64 KiB ranges to GPU", rangeCount(file.Size))
	p.want(
		goal{work: p.title, text: "0.95 of the ceiling", row: read, lowestOf: ceilings, holds: atLeast(0.95)},
		goal{work: p.title, text: "2x one cuFileRead call", row: read, bestOf: []*row{oneCall}, holds: atLeast(2)},
		goal{work: p.title, text: "ahead of cuFile at its best", row: read, bestOf: []*row{threaded}, holds: above(1)},
		goal{work: p.title, text: "ahead of gdsio at its best", row: read, bestOf: []*row{gdsio}, holds: above(1)},
		ratioAtLeast(p.title+", through a Stream", streamed, 0.9, "a plain read", read),
		goal{work: ranges + ", packed there", text: "0.5 of the ceiling", row: packed, lowestOf: ceilings, holds: atLeast(0.5)},
		goal{work: ranges + ", scattered there", text: "none; against the ceiling", row: scattered, lowestOf: ceilings},
	)
	return nil
}

// addPinnedCopy sends one window again and again, as pinning the whole size would take seconds.
func (p *plan) addPinnedCopy(c *card) (*row, error) {
	source, err := c.allocWindow(&p.cleanup)
	if err != nil {
		return nil, err
	}
	writtenPattern.Fill(source, 0)
	return p.add(speed(ceiling, "Pinned host-to-device copy"), func(ctx context.Context) (float64, error) {
		verify := func(got []byte, _ int64) error { return writtenPattern.Verify(ctx, got, 0) }
		return c.fill(p.size, verify, func(dst *gds.Buffer) (float64, error) {
			return timed(p.size, func() error { return tile(dst, source) })
		})
	}), nil
}

func (p *plan) addStream(c *card, file *measure.File) (*row, error) {
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return nil, err
	}
	stream, err := h.NewStream()
	if err != nil {
		return nil, err
	}
	r := speed(ours, "Penstock, through a Stream")
	p.add(r, c.loading(file, func(ctx context.Context, dst *gds.Buffer) error {
		f, err := h.Open(file.Name())
		if err != nil {
			return err
		}
		return errors.Join(await(stream.StartRead(ctx, f, dst, 0), r), stream.Sync(), f.Close())
	}))
	return r, nil
}

func (p *plan) addReadFile(c *card, file *measure.File) {
	load := c.loading(file, func(_ context.Context, dst *gds.Buffer) error {
		data, err := os.ReadFile(file.Name())
		if err != nil {
			return err
		}
		return dst.CopyFrom(data)
	})
	r := &row{Name: "os.ReadFile and a copy", Role: peer, Unit: gbps, Note: "into new memory", cold: true, slow: true}
	p.add(r, func(ctx context.Context) (float64, error) {
		// Otherwise the runtime would be giving gigabytes back during the next row.
		defer debug.FreeOSMemory()
		return load(ctx)
	})
}
