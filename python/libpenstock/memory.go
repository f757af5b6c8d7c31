//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
)

// A device is the CUDA ordinal of a GPU, or host.
type device int

const host device = -1

// A memory is bytes of a tensor, which Python keeps alive until the call that was given them has ended.
type memory struct {
	Device  device
	Address uintptr
	Bytes   int64
}

var (
	handlesMu sync.Mutex
	handles   = map[device]target.Target{}
)

func init() {
	register("host_room", func(_ context.Context, _ *job, request struct{ Need int64 }) (int64, error) {
		return hostmem.RoomFor(request.Need), nil
	})
	register("writable", func(_ context.Context, _ *job, m memory) (bool, error) { return isWritable(m), nil })
}

// handleFor returns the device's handle, which lasts as long as the process: pinning its staging memory again would
// take longer than a small load does.
func handleFor(d device) (target.Target, error) {
	handlesMu.Lock()
	defer handlesMu.Unlock()
	if t, made := handles[d]; made {
		return t, nil
	}
	t, err := target.New(d != host, gds.Config{Device: int(d)})
	if err == nil {
		handles[d] = t
	}
	return t, err
}

// A loan is the memory that one call has borrowed from Python.
type loan struct{ buffers []*gds.Buffer }

func (l *loan) borrow(m memory) (target.Data, error) {
	switch {
	case m.Bytes < 0 || m.Bytes > 0 && m.Address == 0:
		return target.Data{}, fmt.Errorf("it has no memory: %w", fs.ErrInvalid)
	case m.Bytes == 0:
		return target.Data{Host: []byte{}}, nil
	case m.Device == host:
		return target.Data{Host: unsafe.Slice((*byte)(unsafe.Add(nil, m.Address)), m.Bytes)}, nil
	}
	t, err := handleFor(m.Device)
	if err != nil {
		return target.Data{}, err
	}
	buffer, err := t.GPU.Borrow(m.Address, m.Bytes)
	if err == nil {
		l.buffers = append(l.buffers, buffer)
	}
	return target.Data{GPU: buffer}, err
}

// end frees no memory. Call it when no request uses what was borrowed.
func (l *loan) end() (err error) {
	for _, b := range l.buffers {
		err = errors.Join(err, b.Free())
	}
	return err
}

// isWritable has the kernel copy the last byte of host memory onto itself. That fails, with no signal, for a mapping that is
// read-only or whose file has shrunk. Where seccomp forbids the call, the memory passes.
func isWritable(m memory) bool {
	last := m.Address + uintptr(m.Bytes) - 1
	from := unix.Iovec{Base: (*byte)(unsafe.Add(nil, last)), Len: 1}
	_, err := unix.ProcessVMWritev(os.Getpid(), []unix.Iovec{from}, []unix.RemoteIovec{{Base: last, Len: 1}}, 0)
	return !errors.Is(err, unix.EFAULT)
}

// adviseHugePages saves most of the page faults of filling new memory, which cost more than the copy.
func adviseHugePages(b []byte) {
	const hugePage = 2 << 20
	if skip := int(-hostmem.Address(b) % hugePage); len(b)-skip >= hugePage {
		_ = unix.Madvise(b[skip:][:(len(b)-skip)&^(hugePage-1)], unix.MADV_HUGEPAGE) // only advice
	}
}
