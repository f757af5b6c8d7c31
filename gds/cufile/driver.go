package cufile

import (
	"errors"
	"math"

	"github.com/penstock-go/penstock/csrc/cuda"
	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

// NoDevice makes [Open] give a driver for host memory only, for which Penstock makes no CUDA context.
const NoDevice = -1

// A Driver is one use of cuFile's driver, for one GPU. A process may have many, beside gds handles:
// the first opens cuFile, and the last closes it.
type Driver struct {
	usage
	lib       raw.Library
	device    *gpu.Device            // nil for NoDevice
	resources map[*resource]struct{} // under process.Mutex
}

// Open opens cuFile for the GPU with the given CUDA ordinal. Change settings before the first Open.
func Open(device int) (*Driver, error) {
	return ask("open", func(lib raw.Library) (_ *Driver, err error) {
		d := &Driver{usage: usage{what: "driver"}, lib: lib, resources: map[*resource]struct{}{}}
		if device < NoDevice || device > math.MaxInt32 {
			return nil, invalid("there is no device %d", device)
		}
		if device != NoDevice {
			if d.device, err = gpu.Open(cuda.Device(device)); err != nil {
				return nil, err
			}
		}
		if err := d.run(lib.Open); err != nil {
			return nil, errors.Join(err, d.dropDevice())
		}
		process.Lock()
		defer process.Unlock()
		process.drivers[d] = struct{}{}
		return d, nil
	})
}

// Close releases the driver with its files, batches, streams and registered host memory. While any of
// them has work in flight it fails with [syscall.EBUSY]. A process may exit without it.
func (d *Driver) Close() error {
	if d == nil || d.lib == nil {
		return failed("close", unmade("driver"))
	}
	if err := d.retire(); err != nil {
		return failed("close", err)
	}
	var err error
	ran := false
	free := func() error {
		ran = true
		for r := range d.resources {
			err = errors.Join(err, r.free())
		}
		return errors.Join(err, d.lib.Close())
	}
	if err = d.run(free); !ran { // the context is dead, and descriptors and pins must go all the same
		err = free()
	}
	return failed("close", errors.Join(err, d.dropDevice()))
}

func (d *Driver) retire() error {
	process.Lock()
	defer process.Unlock()
	if err := d.idle(); err != nil {
		return err
	}
	for r := range d.resources { // another driver may be using our host registrations
		if err := r.idle(); err != nil {
			return err
		}
	}
	d.released = true
	for r := range d.resources {
		r.released = true
	}
	delete(process.drivers, d)
	return nil
}

func (d *Driver) dropDevice() error {
	if d.device == nil {
		return nil
	}
	return d.device.Release()
}

// run calls f with the context current.
func (d *Driver) run(f func() error) error {
	if d.device == nil {
		return f()
	}
	return d.device.Run(f)
}

// do is run for a caller that does not yet hold the driver open.
func (d *Driver) do(f func() error) error {
	if d == nil || d.lib == nil {
		return unmade("driver")
	}
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	return d.run(f)
}

// query is do for a call that has a result.
func query[T any](d *Driver, op string, f func() (T, error)) (value T, err error) {
	err = d.do(func() (err error) {
		value, err = f()
		return err
	})
	return value, failed(op, err)
}
