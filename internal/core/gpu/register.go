package gpu

import (
	"errors"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/probe"
)

// LoadCuFile returns the process's libcufile, without opening its driver.
func LoadCuFile() (cufile.Library, error) { return cufile.Load(probe.CuFileLibraries) }

// Run calls f, which calls cuFile, with the device's context current.
func (d *Device) Run(f func() error) (err error) {
	if entered := d.Do(func() { err = f() }); entered != nil {
		return errors.Join(err, entered)
	}
	return err
}

// Register registers the view's whole allocation with cuFile, in one call, so that a refusal leaves
// nothing behind. The registration holds cuFile's driver open.
func (v *View) Register() error {
	if !v.valid() {
		return errNil
	}
	a := v.alloc
	a.registering.Lock()
	defer a.registering.Unlock()
	if err := v.Check(); err != nil || a.registered != nil || a.size == 0 {
		return err
	}
	lib, err := LoadCuFile()
	if err != nil {
		return err
	}
	return a.Device.Run(func() error {
		if err := lib.Open(); err != nil {
			return err
		}
		if err := lib.RegisterBuffer(cufile.Address(a.ptr), a.size); err != nil {
			return errors.Join(err, lib.Close())
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.registered = lib
		return nil
	})
}

// Unregister undoes Register, if there is anything to undo.
func (v *View) Unregister() error {
	if !v.valid() {
		return errNil
	}
	v.alloc.registering.Lock()
	defer v.alloc.registering.Unlock()
	if err := v.Check(); err != nil {
		return err
	}
	return v.alloc.unregister()
}

func (a *allocation) unregister() error {
	a.mu.Lock()
	lib, busy := a.registered, a.users > 0
	if !busy {
		a.registered = nil
	}
	a.mu.Unlock()
	switch {
	case lib == nil:
		return nil
	case busy:
		return ErrBusy
	}
	err := a.Device.Run(func() error { return lib.DeregisterBuffer(cufile.Address(a.ptr)) })
	return errors.Join(err, lib.Close())
}

// Address gives the byte at pos as cuFile wants it: it knows a registration only by its base.
func (v *View) Address(pos int64) (base cufile.Address, offset int64) {
	a := v.alloc
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.registered != nil {
		return cufile.Address(a.ptr), v.off + pos
	}
	return cufile.Address(v.Ptr()) + cufile.Address(pos), 0
}
