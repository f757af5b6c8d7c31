package gds

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// A HostBuffer is Go memory that CUDA has pinned. It copies to and from the GPU at the speed of the
// link, and is aligned for package aio. It outlives its handle. Until Free, a forked child does not have it.
type HostBuffer struct {
	mu      sync.Mutex
	pin     *hostPin // nil once freed
	cleanup runtime.Cleanup
}

type hostPin struct {
	data    []byte
	device  *gpu.Device
	counter *atomic.Int64
	pinner  runtime.Pinner
}

// AllocHost returns n zeroed bytes of pinned host memory, which do not count against StagingBytes.
func (h *Handle) AllocHost(n int64) (*HostBuffer, error) {
	pin := &hostPin{device: h.device, counter: &h.ledger.Counters.Pinned}
	err := h.do(fmt.Sprintf("allocate %d bytes of pinned memory", n), func() (err error) {
		if pin.data, err = hostmem.Alloc(n); err != nil {
			return err
		}
		if n > 0 {
			pin.pinner.Pin(&pin.data[0])
			if err := h.device.PinPages(pin.data); err != nil {
				pin.pinner.Unpin()
				return err
			}
		}
		h.device.Retain()
		pin.counter.Add(n)
		return nil
	})
	if err != nil {
		return nil, err
	}
	b := &HostBuffer{pin: pin}
	// The driver must forget the memory before the Go heap reuses it. That can wait for the GPU.
	b.cleanup = runtime.AddCleanup(b, func(pin *hostPin) { go func() { _ = pin.release() }() }, pin)
	return b, nil
}

// abandoned keeps memory that the driver would not let go of away from the Go heap.
var abandoned sync.Map

func (p *hostPin) release() (err error) {
	if len(p.data) > 0 {
		err = p.device.UnpinPages(p.data)
	}
	if err == nil {
		p.pinner.Unpin()
	} else {
		abandoned.Store(p, nil)
	}
	p.counter.Add(-int64(len(p.data)))
	return errors.Join(err, p.device.Release())
}

// Bytes returns the memory, or nil after Free.
func (b *HostBuffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pin == nil {
		return nil
	}
	return b.pin.data
}

// Free unpins the memory and leaves it to the garbage collector, so slices of it that are still in
// use stay valid.
func (b *HostBuffer) Free() error {
	b.mu.Lock()
	pin := b.pin
	b.pin = nil
	b.mu.Unlock()
	if pin == nil {
		return opError("free", gpu.ErrFreed)
	}
	b.cleanup.Stop()
	return opError("free", pin.release())
}
