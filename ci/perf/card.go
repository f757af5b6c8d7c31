package main

import (
	"context"
	"errors"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// windowBytes is large enough that the cost of starting a copy does not show.
const windowBytes = 256 << 20

// A card is GPU memory, with the means to wipe and verify it.
type card struct {
	handle         *gds.Handle // never measured
	memory         *gds.Buffer
	zeros, landing []byte
	settings       aio.Config // of the handles that load models
}

func (c *card) withCache(mode aio.CacheMode) *card {
	other := *c
	other.settings.Cache = mode
	return &other
}

func newCard(device int, size int64, cleanup *closers) (_ *card, err error) {
	c := &card{}
	if c.handle, err = gds.New(gds.Config{Device: device, Mode: gds.ModeStaged}); err != nil {
		return nil, err
	}
	cleanup.add(c.handle.Close)
	if c.memory, err = c.handle.Alloc(size); err != nil {
		return nil, err
	}
	cleanup.add(c.memory.Free)
	if c.zeros, err = c.allocWindow(cleanup); err != nil {
		return nil, err
	}
	if c.landing, err = c.allocWindow(cleanup); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *card) allocWindow(cleanup *closers) ([]byte, error) {
	window, err := c.handle.AllocHost(min(windowBytes, c.memory.Len()))
	if err != nil {
		return nil, err
	}
	cleanup.add(window.Free)
	return window.Bytes(), nil
}

// tile fills dst with copies of a window.
func tile(dst *gds.Buffer, window []byte) error {
	return target.Data{GPU: dst}.Fill(context.Background(), window, func([]byte, int64) {})
}

// A verifier judges the bytes found at an offset of GPU memory.
type verifier func(got []byte, off int64) error

// fill wipes n bytes, so that a run cannot pass on those of the one before, has work fill them, and verifies them.
func (c *card) fill(n int64, verify verifier, work func(dst *gds.Buffer) (float64, error)) (float64, error) {
	dst, err := c.memory.Slice(0, n)
	if err != nil {
		return 0, err
	}
	if err := tile(dst, c.zeros); err != nil {
		return 0, err
	}
	figure, err := work(dst)
	if err != nil {
		return 0, err
	}
	return figure, target.Data{GPU: dst}.Scan(context.Background(), c.landing, verify)
}

// loading is the trial that times load as it brings the whole file to the GPU.
func (c *card) loading(file *measure.File, load func(ctx context.Context, dst *gds.Buffer) error) trial {
	return func(ctx context.Context) (float64, error) {
		return c.fill(file.Size, matching(ctx, file), func(dst *gds.Buffer) (float64, error) {
			return timed(file.Size, func() error { return load(ctx, dst) })
		})
	}
}

func matching(ctx context.Context, file *measure.File) verifier {
	return func(got []byte, off int64) error { return file.Pattern.Verify(ctx, got, off) }
}

// newHandle returns a handle that lasts as long as the group.
func (p *plan) newHandle(settings aio.Config) (*gds.Handle, error) {
	h, err := gds.New(gds.Config{Device: p.device, IO: settings})
	if err == nil {
		p.cleanup.add(h.Close)
	}
	return h, err
}

// readFile opens, reads and closes a file, and notes the route in r.
func readFile(ctx context.Context, h *gds.Handle, file *measure.File, dst *gds.Buffer, r *row) error {
	f, err := h.Open(file.Name())
	if err != nil {
		return err
	}
	return errors.Join(await(f.StartRead(ctx, dst, 0), r), f.Close())
}

func await(request *gds.Request, r *row) error {
	_, err := request.Wait()
	r.Note = request.Route().String()
	return err
}

func (p *plan) addRead(name string, c *card, file *measure.File, settings aio.Config) (*row, error) {
	h, err := p.newHandle(settings)
	if err != nil {
		return nil, err
	}
	r := speed(ours, name)
	return p.add(r, c.loading(file, func(ctx context.Context, dst *gds.Buffer) error { return readFile(ctx, h, file, dst, r) })), nil
}
