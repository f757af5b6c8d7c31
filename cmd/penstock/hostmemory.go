package main

import (
	"context"
	"errors"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

const hostID = "host"

type hostMemory struct{ *aio.Handle }

func openHostMemory(cfg aio.Config) (memory, error) {
	h, err := aio.New(cfg)
	if err != nil {
		return nil, err
	}
	return hostMemory{h}, nil
}

func (hostMemory) String() string { return "host memory" }

func (hostMemory) id() string { return hostID }

func (hostMemory) available() (int64, error) { return hostmem.Room(os.DirFS("/")), nil }

func (m hostMemory) alloc(n int64) (buffer, error) {
	b, err := m.Alloc(int(n))
	if err != nil {
		return nil, err
	}
	return hostBuffer{b, m.Handle}, nil
}

func (m hostMemory) loadModel(ctx context.Context, path string, opts *safetensors.LoadOptions) (*safetensors.Model, route, error) {
	model, err := safetensors.Load(ctx, m.Handle, path, opts)
	if err != nil {
		return nil, route{}, err
	}
	io := model.Route.IO
	io.Fallbacks = model.Route.Fallbacks
	return model, hostRoute(io), nil
}

type hostBuffer struct {
	*aio.Buffer
	handle *aio.Handle
}

func (b hostBuffer) load(ctx context.Context, name string, m *meter) (route, error) {
	f, err := b.handle.Open(name)
	if err != nil {
		return route{}, err
	}
	request := f.StartRead(ctx, b.Bytes(), 0)
	m.watch(request)
	_, err = request.Wait()
	return hostRoute(request.Route()), errors.Join(err, f.Close())
}

func (b hostBuffer) store(ctx context.Context, name string) (route, error) {
	f, err := b.handle.Create(name)
	if err != nil {
		return route{}, err
	}
	request := f.StartWrite(ctx, b.Bytes(), 0)
	if _, err = request.Wait(); err == nil {
		err = f.Sync()
	}
	return hostRoute(request.Route()), errors.Join(err, f.Close())
}

func hostRoute(r aio.Route) route { return route{Path: hostID, AIO: &r} }

func (b hostBuffer) set(p []byte) error {
	copy(b.Bytes(), p)
	return nil
}

func (b hostBuffer) scan(ctx context.Context, visit func(part []byte, off int64) error) error {
	return hostBytes(b.Bytes()).scan(ctx, visit)
}

type hostBytes []byte

func (data hostBytes) scan(ctx context.Context, visit func(part []byte, off int64) error) error {
	return eachPart(ctx, int64(len(data)), func(off, n int64) error { return visit(data[off:off+n], off) })
}
