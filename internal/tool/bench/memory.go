package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// pinnedBytes is enough for a copy to reach the speed of the link.
const pinnedBytes = 64 << 20

// A memory is one buffer, on the host or a GPU, with the handle that moves it.
type memory struct {
	target.Target
	buffer target.Buffer
	pinned *gds.HostBuffer // nil for the host
}

// A Description is what a target's handle says of itself.
type Description struct {
	GPU string     // the model, or "" for the host
	IO  aio.Config // the settings in force
}

func newMemory(s Setup, device int) (_ *memory, err error) {
	m := &memory{}
	if m.Target, err = target.New(s.GPU, gds.Config{Device: device, Mode: s.Mode, IO: s.IO}); err != nil {
		return nil, err
	}
	if m.buffer, err = m.AllocBuffer(s.Bytes); err != nil {
		return nil, errors.Join(fmt.Errorf("take %s of %s: %w", humanize.IBytes(uint64(s.Bytes)), m.Target, err), m.close())
	}
	if !s.GPU {
		return m, nil
	}
	if m.pinned, err = m.GPU.AllocHost(min(s.Bytes, pinnedBytes)); err != nil {
		return nil, errors.Join(err, m.close())
	}
	// A program that reuses its buffer would register it. A refusal only costs speed.
	_ = m.buffer.GPU.Register()
	return m, nil
}

// configure replaces the handle and keeps the buffer.
func (m *memory) configure(io aio.Config) error {
	cfg := m.Config()
	cfg.IO = io
	next, err := target.New(m.GPU != nil, cfg)
	if err != nil {
		return err
	}
	old := m.Target
	m.Target = next
	return old.Close()
}

func (m *memory) describe() Description {
	d := Description{IO: m.Config().IO}
	if m.GPU != nil {
		d.GPU = m.GPU.Device().Name
	}
	return d
}

func (m *memory) close() (err error) {
	if m.pinned != nil {
		err = m.pinned.Free()
	}
	return errors.Join(err, m.buffer.Free(), m.Close())
}

func (m *memory) window() []byte {
	if m.pinned == nil {
		return nil
	}
	return m.pinned.Bytes()
}

func (m *memory) fill(ctx context.Context, p measure.Pattern) error {
	return m.buffer.Fill(ctx, m.window(), p.Fill)
}

func (m *memory) verify(ctx context.Context, p measure.Pattern) error {
	return m.buffer.Scan(ctx, m.window(), func(part []byte, off int64) error { return p.Verify(ctx, part, off) })
}

// link times pinned copies in the direction of the work. The buffer keeps its contents.
func (m *memory) link(toGPU bool) (measure.Rate, error) {
	const copies = 8
	host, move := m.window(), m.buffer.GPU.CopyTo
	if err := move(host); err != nil {
		return 0, err
	}
	if toGPU {
		move = m.buffer.GPU.CopyFrom
	}
	elapsed, err := measure.Time(func() (err error) {
		for i := 0; i < copies && err == nil; i++ {
			err = move(host)
		}
		return err
	})
	return measure.RateOf(copies*int64(len(host)), elapsed), err
}
