package cufile

import (
	"runtime"
	"slices"

	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// Memory is one end of a transfer, all of which is moved. Make it with [Device] or [Host].
type Memory struct {
	onDevice bool
	view     *gpu.View
	bytes    []byte
}

// Device stands for GPU memory, which cannot be freed while cuFile has it.
func Device(b *gds.Buffer) Memory { return Memory{onDevice: true, view: gpu.Unseal(b)} }

// Host stands for host memory, which is kept alive and in place while cuFile has it. If it is not
// Go's, the caller must keep it mapped.
func Host(p []byte) Memory { return Memory{bytes: p} }

var errNoDevice = invalid("the driver was opened with NoDevice")

func (d *Driver) acquire(v *gpu.View) error {
	if d.device == nil {
		return errNoDevice
	}
	return v.AcquireOn(d.device)
}

// registered relies on only a registered view being addressed by an offset.
func registered(v *gpu.View) bool {
	_, offset := v.Address(1)
	return offset != 0
}

// A hostRegistration is host memory that cuFile knows by its base. It is released until cuFile has accepted it.
type hostRegistration struct {
	resource
	owner      *Driver
	start, end uintptr
	pinner     runtime.Pinner
}

// hostAt finds the first registration that overlaps p. The caller holds the process's lock.
func hostAt(p []byte) *hostRegistration {
	start := hostmem.Address(p)
	for _, r := range process.hosts {
		if start < r.end && r.start < start+uintptr(len(p)) {
			return r
		}
	}
	return nil
}

func (r *hostRegistration) covers(p []byte) bool {
	return r.start <= hostmem.Address(p) && hostmem.Address(p)+uintptr(len(p)) <= r.end
}

func (r *hostRegistration) forget() {
	r.pinner.Unpin()
	process.Lock()
	defer process.Unlock()
	process.hosts = slices.DeleteFunc(process.hosts, func(other *hostRegistration) bool { return other == r })
}

// RegisterBuffer lets cuFile use m without a buffer of its own in between. Any slice of it then gains,
// as transfers address it through its base.
//
// GPU memory is registered by the whole allocation, until DeregisterBuffer or Free, and holds cuFile
// open till then. Host memory is registered until DeregisterBuffer or Close.
func (d *Driver) RegisterBuffer(m Memory) error {
	return failed("register a buffer", d.do(func() error {
		if !m.onDevice {
			return d.registerHost(m.bytes)
		}
		if err := d.checkView(m.view); err != nil {
			return err
		}
		if registered(m.view) {
			return CodeMemoryAlreadyRegistered
		}
		return m.view.Register()
	}))
}

func (d *Driver) checkView(v *gpu.View) error {
	if err := d.acquire(v); err != nil {
		return err
	}
	v.Release()
	if v.Len() == 0 {
		return errEmpty
	}
	return nil
}

var errEmpty = invalid("the memory is empty")

func (d *Driver) registerHost(p []byte) error {
	if len(p) == 0 {
		return errEmpty
	}
	r := &hostRegistration{owner: d}
	r.pinner.Pin(&p[0])
	start := hostmem.Address(p)
	r.start, r.end = start, start+uintptr(len(p))
	r.usage = usage{what: "registered memory", released: true}
	r.free = func() error {
		defer r.forget()
		return d.lib.DeregisterBuffer(raw.Address(start))
	}
	process.Lock()
	taken := hostAt(p) != nil
	if !taken {
		process.hosts = append(process.hosts, r)
	}
	process.Unlock()
	if taken {
		r.forget()
		return CodeMemoryAlreadyRegistered
	}
	if err := d.lib.RegisterBuffer(raw.Address(start), int64(len(p))); err != nil {
		r.forget()
		return err
	}
	process.Lock()
	defer process.Unlock()
	r.released, d.resources[&r.resource] = false, struct{}{}
	return nil
}

// DeregisterBuffer ends the registration that m is part of.
func (d *Driver) DeregisterBuffer(m Memory) error {
	return failed("deregister a buffer", d.do(func() error {
		if m.onDevice {
			if err := d.checkView(m.view); err != nil {
				return err
			}
			if !registered(m.view) {
				return CodeMemoryNotRegistered
			}
			return m.view.Unregister()
		}
		process.Lock()
		r := hostAt(m.bytes)
		process.Unlock()
		if r == nil || !r.covers(m.bytes) {
			return CodeMemoryNotRegistered
		}
		return r.owner.release(&r.resource)
	}))
}
