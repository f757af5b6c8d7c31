package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/target"
)

const hostID = "host"

func gpuID(ordinal int) string { return fmt.Sprintf("cuda:%d", ordinal) }

// A memory is where files are loaded to: one GPU, or the host.
type memory struct{ target.Target }

func (m memory) String() string {
	if m.GPU != nil {
		return fmt.Sprintf("%s (%s)", m.Target, m.GPU.Device().Name)
	}
	return "host memory"
}

// id is the name in JSON.
func (m memory) id() string {
	if m.GPU != nil {
		return gpuID(m.GPU.Device().Ordinal)
	}
	return hostID
}

// checkRoom refuses what cannot fit before any of it is allocated. On the host, trying would get the process killed.
func (m memory) checkRoom(need int64) error {
	free, err := m.RoomFor(need)
	if err == nil && need > free {
		err = fmt.Errorf("not enough room in %s: %s is needed and %s is free", m, formatBytes(need), formatBytes(free))
	}
	return err
}

// load fills into from the start of a file.
func (m memory) load(ctx context.Context, name string, into target.Data, progress *meter) (route, error) {
	f, err := m.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return route{}, err
	}
	return m.readAndClose(ctx, f, into, progress)
}

func (m memory) readAndClose(ctx context.Context, f target.File, into target.Data, progress *meter) (route, error) {
	request := m.StartRead(ctx, target.Read{File: f, Into: into, Rows: aio.Rows{Size: into.Len(), Count: 1}})
	progress.watch(request)
	_, err := request.Wait()
	return routeOf(m.GPU != nil, request.Route()), errors.Join(err, f.Close())
}

// store writes from to a file, and syncs it.
func (m memory) store(ctx context.Context, name string, from target.Data) (route, error) {
	f, err := m.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return route{}, err
	}
	request := m.StartWrite(ctx, target.Write{File: f, From: from})
	if _, err = request.Wait(); err == nil {
		err = f.Sync()
	}
	return routeOf(m.GPU != nil, request.Route()), errors.Join(err, f.Close())
}
