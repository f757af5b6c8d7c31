package cufile

import (
	"fmt"
	"runtime"

	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// A lease is memory as cuFile addresses it, which stays valid until end.
type lease struct {
	base         raw.Address
	offset, size int64

	view   *gpu.View
	host   *hostRegistration
	pinner runtime.Pinner
}

func (l *lease) begin(d *Driver, m Memory) error {
	if m.onDevice {
		if err := d.acquire(m.view); err != nil {
			return err
		}
		l.view, l.size = m.view, m.view.Len()
		l.base, l.offset = m.view.Address(0)
		return nil
	}
	if len(m.bytes) == 0 {
		return nil
	}
	l.pinner.Pin(&m.bytes[0])
	l.base, l.size = raw.Address(hostmem.Address(m.bytes)), int64(len(m.bytes))
	process.Lock()
	defer process.Unlock()
	switch r := hostAt(m.bytes); {
	case r == nil || r.released:
	case !r.covers(m.bytes):
		l.pinner.Unpin()
		return fmt.Errorf("%w: %w", invalid("only part of the memory is registered"), CodeInvalidMappingRange)
	default:
		r.users++
		l.host, l.base, l.offset = r, raw.Address(r.start), int64(uintptr(l.base)-r.start)
	}
	return nil
}

func (l *lease) end() {
	if l.view != nil {
		l.view.Release()
	}
	if l.host != nil {
		l.host.leave()
	}
	l.pinner.Unpin()
}
