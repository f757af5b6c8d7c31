package gpu

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// Pinned is host memory outside the Go heap, on the device's NUMA node, that the GPU reaches by DMA.
// Mapping huge pages and registering them takes less than half the time of cuMemHostAlloc.
type Pinned struct {
	Bytes []byte

	device  *Device
	mapping hostmem.Mapping
	counter *atomic.Int64
}

// Pin returns n bytes, which count in counter until Free. The caller keeps the device open till then.
func (d *Device) Pin(n int, counter *atomic.Int64) (*Pinned, error) {
	m, err := hostmem.Map(n, d.NUMANode)
	if err == nil {
		if err = d.PinPages(m.Bytes); err != nil {
			err = errors.Join(err, m.Unmap())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("pin %d bytes of staging memory: %w", n, err)
	}
	counter.Add(int64(n))
	return &Pinned{Bytes: m.Bytes, device: d, mapping: m, counter: counter}, nil
}

// Free releases the memory, which no copy may be using.
func (p *Pinned) Free() error {
	p.counter.Add(-int64(len(p.Bytes)))
	if err := p.device.UnpinPages(p.Bytes); err != nil {
		// The driver still knows these addresses, and would take other memory mapped there for this.
		return err
	}
	return p.mapping.Unmap()
}

// PinPages registers b, which starts a page and shares none, with the driver. A forked child does not have it.
func (d *Device) PinPages(b []byte) error {
	err := hostmem.HideFromForks(b)
	if err == nil {
		err = d.HostRegister(b)
	}
	if err != nil {
		return errors.Join(err, hostmem.ShowToForks(b))
	}
	return nil
}

// UnpinPages undoes PinPages. If it fails, b must never be used for anything else.
func (d *Device) UnpinPages(b []byte) error {
	if err := d.HostUnregister(b); err != nil {
		return err
	}
	return hostmem.ShowToForks(b)
}
