package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// pinnedBytes is enough for a copy to reach the speed of the link.
const pinnedBytes = 64 << 20

type gpuMemory struct {
	handle *gds.Handle
	buffer *gds.Buffer
	pinned *gds.HostBuffer
}

func newGPUMemory(s Setup, device int) (memory, error) {
	handle, err := gds.New(gds.Config{Device: device, Mode: s.Mode, IO: s.IO})
	if err != nil {
		return nil, err
	}
	buffer, err := handle.Alloc(s.Bytes)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("take %s of GPU %d: %w", humanize.IBytes(uint64(s.Bytes)), device, err), handle.Close())
	}
	pinned, err := handle.AllocHost(min(s.Bytes, pinnedBytes))
	if err != nil {
		return nil, errors.Join(err, buffer.Free(), handle.Close())
	}
	// A program that reuses its buffer would register it. A refusal only costs speed.
	_ = buffer.Register()
	return &gpuMemory{handle, buffer, pinned}, nil
}

func (m *gpuMemory) configure(cfg aio.Config) error {
	whole := m.handle.Config()
	whole.IO = cfg
	handle, err := gds.New(whole)
	if err != nil {
		return err
	}
	handle, m.handle = m.handle, handle
	return handle.Close()
}

func (m *gpuMemory) describe() Description {
	return Description{GPU: m.handle.Device().Name, IO: m.handle.Config().IO}
}

func (m *gpuMemory) close() error {
	return errors.Join(m.buffer.Free(), m.pinned.Free(), m.handle.Close())
}

// eachPart shows do each part of the buffer, with pinned memory of the same length.
func (m *gpuMemory) eachPart(ctx context.Context, do func(part *gds.Buffer, host []byte, off int64) error) error {
	return eachPart(ctx, m.buffer.Len(), func(s span) error {
		part, err := m.buffer.Slice(s.off, s.n)
		if err != nil {
			return err
		}
		return do(part, m.pinned.Bytes()[:s.n], s.off)
	})
}

func (m *gpuMemory) fill(ctx context.Context, p measure.Pattern) error {
	return m.eachPart(ctx, func(part *gds.Buffer, host []byte, off int64) error {
		p.Fill(host, off)
		return part.CopyFrom(host)
	})
}

func (m *gpuMemory) verify(ctx context.Context, p measure.Pattern) error {
	return m.eachPart(ctx, func(part *gds.Buffer, host []byte, off int64) error {
		if err := part.CopyTo(host); err != nil {
			return err
		}
		return p.Verify(ctx, host, off)
	})
}

// link times pinned copies in the direction of the work. The buffer keeps its contents.
func (m *gpuMemory) link(toGPU bool) (measure.Rate, error) {
	const copies = 8
	host, move := m.pinned.Bytes(), m.buffer.CopyTo
	if err := move(host); err != nil {
		return 0, err
	}
	if toGPU {
		move = m.buffer.CopyFrom
	}
	elapsed, err := measure.Time(func() (err error) {
		for i := 0; i < copies && err == nil; i++ {
			err = move(host)
		}
		return err
	})
	return measure.RateOf(copies*int64(len(host)), elapsed), err
}

func (m *gpuMemory) open(name string, read bool) (file, error) {
	f, err := m.handle.OpenFile(name, accessFor(read), 0)
	return gpuFile{f, m, read}, err
}

type gpuFile struct {
	*gds.File
	memory *gpuMemory
	read   bool
}

func (f gpuFile) prepare(spans []span) (starter, error) {
	ranges := make([]gds.Range, len(spans))
	for i, s := range spans {
		view, err := f.memory.buffer.Slice(s.off, s.n)
		if err != nil {
			return nil, err
		}
		ranges[i] = gds.Range{File: f.File, Buf: view, Off: s.off}
	}
	return func(ctx context.Context) waiter {
		request := f.start(ctx, ranges)
		return func() (Route, error) {
			_, err := request.Wait()
			return Route{GDS: request.Route()}, err
		}
	}, nil
}

func (f gpuFile) start(ctx context.Context, ranges []gds.Range) *gds.Request {
	switch first := ranges[0]; {
	case len(ranges) > 1:
		return f.memory.handle.StartReadRanges(ctx, ranges)
	case f.read:
		return f.StartRead(ctx, first.Buf, first.Off)
	default:
		return f.StartWrite(ctx, first.Buf, first.Off)
	}
}

func (f gpuFile) move(s span) error {
	view, err := f.memory.buffer.Slice(s.off, s.n)
	switch {
	case err != nil:
	case f.read:
		_, err = f.ReadAt(view, s.off)
	default:
		_, err = f.WriteAt(view, s.off)
	}
	return err
}
