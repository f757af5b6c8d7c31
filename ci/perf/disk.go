package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/ci/internal/procfile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

func planUncached(ctx context.Context, p *plan) error {
	p.title = fmt.Sprintf("Uncached %s file to GPU", sizeText(p.diskSize))
	c, file, err := p.onGPU(ctx, p.diskFile)
	if err != nil {
		return err
	}
	disk := p.addCeiling("O_DIRECT read of the disk", measure.DirectRead(file))
	read, err := p.addRead("Penstock", c, file, aio.Config{})
	if err != nil {
		return err
	}
	p.addTorch(ctx, file)
	p.want(goal{work: p.title, text: "0.97 of the disk's O_DIRECT read rate", row: read, lowestOf: []*row{disk}, holds: atLeast(0.97)})
	return p.addHalfCached(c, file)
}

func (p *plan) addHalfCached(c *card, file *measure.File) error {
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return err
	}
	rate := speed(ours, "Penstock, half of it cached")
	fetched, missing := figure("Half cached: read from the disk", mebibytes), figure("Half cached: not in the cache", mebibytes)
	rate.cold, fetched.Note, missing.Note = true, "read_bytes of /proc/self/io", "every other eighth of the file"
	p.addMany(func(ctx context.Context) ([]float64, error) {
		if err := warmAlternateEighths(ctx, file); err != nil {
			return nil, err
		}
		cached, err := file.CachedBytes()
		if err != nil {
			return nil, err
		}
		before, beforeErr := procfile.Bytes("/proc/self/io", "read_bytes")
		gb, err := c.loading(file, func(ctx context.Context, dst *gds.Buffer) error { return readFile(ctx, h, file, dst, rate) })(ctx)
		after, afterErr := procfile.Bytes("/proc/self/io", "read_bytes")
		if err == nil && after-before < (file.Size-cached)/2 {
			err = errors.New("read_bytes does not count the reads of this file system")
		}
		return []float64{gb, float64(after-before) / (1 << 20), float64(file.Size-cached) / (1 << 20)}, errors.Join(beforeErr, err, afterErr)
	}, rate, fetched, missing)
	p.want(goal{
		work: "Half-cached file to GPU", text: "reads only the missing half from disk, within 2%",
		row: fetched, lowestOf: []*row{missing}, holds: atMost(1.02),
	})
	return nil
}

func warmAlternateEighths(ctx context.Context, file *measure.File) error {
	f, err := os.Open(file.Name())
	if err != nil {
		return err
	}
	if err = stopReadAhead(f); err == nil {
		err = inParallel(ctx, measure.Shape{Threads: 16, BlockBytes: sizeStep / 8}, file.Size, func(off, n int64) (err error) {
			if off/(file.Size/8)%2 == 0 {
				_, err = f.ReadAt(make([]byte, n), off)
			}
			return err
		})
	}
	return errors.Join(err, f.Close())
}

func planWrite(ctx context.Context, p *plan) error {
	p.title, p.rounds = fmt.Sprintf("GPU to a %s file, synced", sizeText(p.diskSize)), p.diskRounds
	c, err := p.needCard()
	if err != nil {
		return err
	}
	src, err := c.memory.Slice(0, p.diskSize)
	if err != nil {
		return err
	}
	err = target.Data{GPU: src}.Fill(ctx, c.landing, writtenPattern.Fill)
	if err != nil {
		return err
	}
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return err
	}
	disk := p.addCeiling("O_DIRECT write of the disk", measure.DirectWrite(p.dir, p.diskSize))
	r := speed(ours, "Penstock")
	p.add(r, p.writing(p.diskSize, func(ctx context.Context, name string) error {
		f, err := h.Create(name)
		if err != nil {
			return err
		}
		return errors.Join(await(f.StartWrite(ctx, src, 0), r), f.Sync(), f.Close())
	}))
	p.want(goal{work: p.title, text: "0.95 of the disk's O_DIRECT write rate", row: r, lowestOf: []*row{disk}, holds: atLeast(0.95)})
	return nil
}
