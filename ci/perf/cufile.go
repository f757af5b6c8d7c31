package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A cuFileReader is libcufile with nothing of package gds around it.
type cuFileReader struct {
	device *gpu.Device
	lib    cufile.Library
	file   cufile.File
}

func (p *plan) addCuFile(c *card, file *measure.File) (oneCall, threaded *row) {
	open := sync.OnceValues(func() (*cuFileReader, error) { return p.openCuFile(file.Name()) })
	load := func(ctx context.Context, shape measure.Shape, dst *gds.Buffer) error {
		reader, err := open()
		if err != nil {
			return err
		}
		return inParallel(ctx, shape, file.Size, func(off, n int64) error { return reader.read(dst, off, n) })
	}
	oneCall = p.add(speed(peer, "cuFile, one cuFileRead call"), c.loading(file, func(ctx context.Context, dst *gds.Buffer) error {
		return load(ctx, measure.Shape{Threads: 1, BlockBytes: file.Size}, dst)
	}))

	var best measure.Shape
	threaded = speed(peer, "cuFile, best thread count")
	loadBest := c.loading(file, func(ctx context.Context, dst *gds.Buffer) error { return load(ctx, best, dst) })
	p.add(threaded, func(ctx context.Context) (_ float64, err error) {
		if best.Threads > 0 {
			return loadBest(ctx)
		}
		best, err = fastest(cuFileShapes(file.Size), func(shape measure.Shape) (float64, error) {
			return timed(file.Size, func() error { return load(ctx, shape, c.memory) })
		})
		threaded.Note = best.String()
		return 0, err
	})
	return oneCall, threaded
}

// cuFileShapes has small calls too, as cuFile hands a large one to a pool of its own.
// The first shape comes again at the end, since it paid for cuFile's bounce buffers.
func cuFileShapes(size int64) (shapes []measure.Shape) {
	for _, threads := range []int{16, 32, 8} {
		for _, block := range []int64{1 << 20, 4 << 20, size / int64(threads)} {
			shapes = append(shapes, measure.Shape{Threads: threads, BlockBytes: block})
		}
	}
	return append(shapes, shapes[0])
}

// openCuFile leaves out O_DIRECT, with which cuFile would read the disk and not the page cache.
func (p *plan) openCuFile(name string) (_ *cuFileReader, err error) {
	r := &cuFileReader{}
	if r.lib, err = gpu.LoadCuFile(); err != nil {
		return nil, err
	}
	if version, err := r.lib.Version(); err == nil {
		p.noteVersion("cuFile", version.String())
	}
	if r.device, err = gpu.Open(cuda.Device(p.device)); err != nil {
		return nil, err
	}
	p.cleanup.add(r.device.Release)
	if err := r.device.Run(r.lib.Open); err != nil {
		return nil, err
	}
	p.cleanup.add(func() error { return r.device.Run(r.lib.Close) })
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	p.cleanup.add(f.Close)
	err = r.device.Run(func() (err error) {
		r.file, err = r.lib.RegisterFile(int(f.Fd()))
		return err
	})
	if err != nil {
		return nil, err
	}
	p.cleanup.add(func() error { return r.device.Run(func() error { return r.lib.DeregisterFile(r.file) }) })
	return r, nil
}

// read makes one call, unless its count is short.
func (r *cuFileReader) read(dst *gds.Buffer, off, n int64) error {
	return r.device.Run(func() error {
		for end := off + n; off < end; {
			got, err := r.lib.Read(r.file, cufile.Address(dst.Ptr()), end-off, off, off)
			if err != nil {
				return err
			}
			if got == 0 {
				return fmt.Errorf("cuFileRead read nothing at byte %d", off)
			}
			off += got
		}
		return nil
	})
}
