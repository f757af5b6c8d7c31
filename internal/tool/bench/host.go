package bench

import (
	"context"
	"errors"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

type hostMemory struct {
	handle *aio.Handle
	buffer *aio.Buffer
}

func newHostMemory(s Setup) (memory, error) {
	handle, err := aio.New(s.IO)
	if err != nil {
		return nil, err
	}
	buffer, err := handle.Alloc(int(s.Bytes))
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return &hostMemory{handle, buffer}, nil
}

func (m *hostMemory) configure(cfg aio.Config) error {
	handle, err := aio.New(cfg)
	if err != nil {
		return err
	}
	handle, m.handle = m.handle, handle
	return handle.Close()
}

func (m *hostMemory) describe() Description { return Description{IO: m.handle.Config()} }

func (m *hostMemory) close() error { return errors.Join(m.handle.Close(), m.buffer.Free()) }

func (m *hostMemory) fill(ctx context.Context, p measure.Pattern) error {
	data := m.buffer.Bytes()
	return eachPart(ctx, int64(len(data)), func(s span) error {
		p.Fill(data[s.off:][:s.n], s.off)
		return nil
	})
}

func (m *hostMemory) verify(ctx context.Context, p measure.Pattern) error {
	return p.Verify(ctx, m.buffer.Bytes(), 0)
}

func (m *hostMemory) open(name string, read bool) (file, error) {
	f, err := m.handle.OpenFile(name, accessFor(read), 0)
	return hostFile{f, m.handle, m.buffer.Bytes(), read}, err
}

func accessFor(read bool) int {
	if read {
		return os.O_RDONLY
	}
	return os.O_RDWR
}

type hostFile struct {
	*aio.File
	handle *aio.Handle
	data   []byte
	read   bool
}

func (f hostFile) prepare(spans []span) (starter, error) {
	ranges := make([]aio.Range, len(spans))
	for i, s := range spans {
		ranges[i] = aio.Range{File: f.File, Buf: f.data[s.off:][:s.n], Off: s.off}
	}
	start := f.handle.StartWriteRanges
	if f.read {
		start = f.handle.StartReadRanges
	}
	return func(ctx context.Context) waiter {
		request := start(ctx, ranges)
		return func() (Route, error) {
			_, err := request.Wait()
			return Route{AIO: request.Route()}, err
		}
	}, nil
}

func (f hostFile) move(s span) (err error) {
	if f.read {
		_, err = f.ReadAt(f.data[s.off:][:s.n], s.off)
	} else {
		_, err = f.WriteAt(f.data[s.off:][:s.n], s.off)
	}
	return err
}
