// Package target is the one adapter for "host or GPU memory": it gives an aio.Handle and a gds.Handle the
// same methods, for the loader, the command and the benchmarks.
package target

import (
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Target is a handle and its kind of memory. One field is set.
type Target struct {
	GPU  *gds.Handle
	Host *aio.Handle
}

// Of returns the target of h. It fails, with [fs.ErrInvalid], for nil and for a type that only embeds a handle.
func Of(h track.Handle) (t Target, err error) {
	t.GPU, _ = h.(*gds.Handle)
	t.Host, _ = h.(*aio.Handle)
	if t == (Target{}) {
		err = fmt.Errorf("the handle is nil, or is neither a *gds.Handle nor an *aio.Handle: %w", fs.ErrInvalid)
	}
	return t, err
}

// Handle returns the one that is set.
func (t Target) Handle() track.Handle {
	if t.GPU != nil {
		return t.GPU
	}
	return t.Host
}

// Check reports why the target's handle could not move d.
func (t Target) Check(d Data) error {
	switch {
	case d.GPU == nil:
		return nil
	case d.Host != nil:
		return fmt.Errorf("it has both GPU and host memory: %w", fs.ErrInvalid)
	case t.GPU == nil:
		return fmt.Errorf("its memory is on a GPU, which needs a gds.Handle: %w", fs.ErrInvalid)
	}
	view := gpu.Unseal(d.GPU)
	if err := view.Check(); err != nil {
		return err
	}
	if have, want := int(view.Origin().Device.Device()), t.GPU.Config().Device; have != want {
		return fmt.Errorf("its memory is on GPU %d, and the handle is for GPU %d: %w", have, want, fs.ErrInvalid)
	}
	return nil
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
