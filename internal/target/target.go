// Package target is the one adapter for "host or GPU memory": it gives an aio.Handle and a gds.Handle the
// same methods, for the loader, the command and the benchmarks.
package target

import (
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// A Handle is one of either kind.
type Handle interface{ *gds.Handle | *aio.Handle }

// A Target is a handle and its kind of memory. One field is set.
type Target struct {
	GPU  *gds.Handle
	Host *aio.Handle
}

// Of returns the target of h. It fails, with [fs.ErrInvalid], only for nil.
func Of[H Handle](h H) (Target, error) {
	if h == nil {
		return Target{}, fmt.Errorf("the handle is nil: %w", fs.ErrInvalid)
	}
	if gpu, ok := any(h).(*gds.Handle); ok {
		return Target{GPU: gpu}, nil
	}
	return Target{Host: any(h).(*aio.Handle)}, nil
}

// String names the memory, as in "the host has 5 GiB free".
func (t Target) String() string {
	if t.GPU != nil {
		return fmt.Sprintf("GPU %d", t.GPU.Device().Ordinal)
	}
	return "the host"
}

// RoomFor returns how many more bytes the memory can give, to a caller who is about to ask for need.
func (t Target) RoomFor(need int64) (int64, error) {
	if t.GPU != nil {
		free, _, err := t.GPU.Memory()
		return free, err
	}
	return hostmem.RoomFor(need), nil
}

// Alloc returns n bytes at a multiple of 256. The zero Target allocates on the host. If they do not fit,
// the error matches [syscall.ENOMEM].
//
// Host memory is not locked, which would fault it all in on one thread before any could be read.
func (t Target) Alloc(n int64) (Data, error) {
	if t.GPU != nil {
		b, err := t.GPU.Alloc(n)
		return Data{GPU: b}, err
	}
	b, err := hostmem.Alloc(n)
	return Data{Host: b}, err
}

// Borrow is [Data.Slice], but on a GPU its Free ends every view of the part, and fails while one is in use.
func (t Target) Borrow(d Data, off, n int64) (Data, error) {
	if d.GPU == nil {
		return d.Slice(off, n)
	}
	b, err := t.GPU.Borrow(d.GPU.Ptr()+uintptr(off), n)
	return Data{GPU: b}, err
}

// Close closes the handle.
func (t Target) Close() error {
	if t.GPU != nil {
		return t.GPU.Close()
	}
	return t.Host.Close()
}
