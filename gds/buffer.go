package gds

import (
	"fmt"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

// A Buffer is a range of GPU memory. It outlives its handle, any handle on its device accepts it, and
// it holds the device's primary context until Free. The garbage collector does not free it.
//
// Using it after Free is an error that matches [fs.ErrClosed].
type Buffer struct{ sealedView }

type sealedView = gpu.Sealed[gpu.View]

func newBuffer(v *gpu.View) *Buffer {
	if v == nil {
		return nil
	}
	return &Buffer{gpu.Seal(v)}
}

func (b *Buffer) view() *gpu.View { return gpu.Unseal(b) }

func (h *Handle) origin() gpu.Origin {
	return gpu.Origin{Device: h.device, Ledger: h.ledger, UsesCuFile: h.cfg.Mode != ModeStaged && h.noDMA == nil}
}

// Alloc returns n bytes of GPU memory, not zeroed, at an address that is a multiple of 256. If the GPU
// is out of memory the error matches [syscall.ENOMEM].
func (h *Handle) Alloc(n int64) (*Buffer, error) {
	var v *gpu.View
	err := h.do(fmt.Sprintf("allocate %d bytes", n), func() (err error) {
		v, err = gpu.Alloc(h.origin(), n)
		return err
	})
	return newBuffer(v), err
}

// Borrow returns a buffer for memory of another library: from cudaMalloc, a stream-ordered pool or the
// virtual memory calls. The driver must know all n bytes as memory of the handle's device; if not, the
// error matches [fs.ErrInvalid]. The owner must keep the memory until Free, which does not free it.
func (h *Handle) Borrow(devicePtr uintptr, n int64) (*Buffer, error) {
	var v *gpu.View
	err := h.do(fmt.Sprintf("borrow %d bytes at %#x", n, devicePtr), func() (err error) {
		v, err = gpu.Borrow(h.origin(), cuda.DevicePtr(devicePtr), n)
		return err
	})
	return newBuffer(v), err
}

// Ptr returns the device address, for kernels and other libraries. It is 0 after Free.
func (b *Buffer) Ptr() uintptr {
	if b.view().Check() != nil {
		return 0
	}
	return uintptr(b.view().Ptr())
}

// Len returns the length in bytes.
func (b *Buffer) Len() int64 { return b.view().Len() }

// Slice returns a view of n bytes at off. It needs no Free, and ends when the memory is freed.
func (b *Buffer) Slice(off, n int64) (*Buffer, error) {
	v, err := b.view().Slice(off, n)
	return newBuffer(v), opError("slice", err)
}

// Register registers the buffer's whole allocation with cuFile, which then does DMA straight into it
// instead of through a buffer of its own on the GPU. That pays for memory that is used many times.
// If cuFile refuses, nothing stays registered and transfers work as before. It does nothing for a
// buffer whose handle would never use cuFile.
func (b *Buffer) Register() error {
	err := b.view().Check()
	if err == nil && b.view().Origin().UsesCuFile {
		err = b.view().Register()
	}
	return opError("register", err)
}

// Unregister undoes Register. Free does so too.
func (b *Buffer) Unregister() error { return opError("unregister", b.view().Unregister()) }

// Free gives the memory back, and ends all views of it. On a view or a borrowed buffer it frees no memory.
// While a request uses the buffer or a view of it, Free fails with [syscall.EBUSY] and changes nothing.
// Like cudaFree, it may wait for all work on the device.
func (b *Buffer) Free() error { return opError("free", b.view().Free()) }

func opError(op string, err error) error {
	if err != nil {
		return fmt.Errorf("gds: %s: %w", op, err)
	}
	return nil
}
