package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/track"
)

// Misuse of a buffer.
var (
	ErrFreed = fmt.Errorf("the buffer has been freed: %w", fs.ErrClosed)
	ErrBusy  = fmt.Errorf("a transfer is using the buffer; wait for it first: %w", syscall.EBUSY)
	errNil   = fmt.Errorf("the buffer is nil, or not from a handle: %w", fs.ErrInvalid)
)

// An Origin is what a buffer keeps of the handle that made it.
type Origin struct {
	Device     *Device
	Ledger     *track.Ledger
	UsesCuFile bool // registering is worth loading libcufile
}

type allocation struct {
	Origin
	ptr   cuda.DevicePtr
	size  int64
	owned bool

	registering sync.Mutex // held across calls into cuFile, and by Free

	mu         sync.Mutex // never held across a driver call, which a held stream can block
	users      int
	freed      bool
	registered cufile.Library
}

// A View is a range of an allocation. It is the type behind gds.Buffer.
type View struct {
	alloc  *allocation
	off, n int64
	isRoot bool
	users  int // these two under alloc.mu
	freed  bool
}

// Alloc returns n new bytes on the origin's device.
func Alloc(o Origin, n int64) (*View, error) {
	if n < 0 {
		return nil, fmt.Errorf("the size is negative: %w", fs.ErrInvalid)
	}
	if n == 0 {
		return newRoot(o, 0, 0, false), nil
	}
	ptr, err := o.Device.Alloc(n)
	if errors.Is(err, syscall.ENOMEM) {
		if free, total, infoErr := o.Device.MemInfo(); infoErr == nil {
			err = fmt.Errorf("%w; device %d has %d of %d bytes free", err, o.Device.Device(), free, total)
		}
	}
	if err != nil {
		return nil, err
	}
	return newRoot(o, ptr, n, true), nil
}

// Borrow returns a view of memory that someone else allocated, once the driver has vouched for it.
func Borrow(o Origin, ptr cuda.DevicePtr, n int64) (*View, error) {
	if n < 0 {
		return nil, fmt.Errorf("the size is negative: %w", fs.ErrInvalid)
	}
	// An empty tensor has no address to check.
	if n > 0 {
		if err := o.Device.CheckMapped(ptr, n); errors.Is(err, cuda.ErrBadPointer) {
			return nil, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
		} else if err != nil {
			return nil, err
		}
	}
	return newRoot(o, ptr, n, false), nil
}

func newRoot(o Origin, ptr cuda.DevicePtr, n int64, owned bool) *View {
	o.Device.Retain()
	return &View{alloc: &allocation{Origin: o, ptr: ptr, size: n, owned: owned}, n: n, isRoot: true}
}

func (v *View) valid() bool { return v != nil && v.alloc != nil }

// Len returns the view's length, or 0 for nil.
func (v *View) Len() int64 {
	if !v.valid() {
		return 0
	}
	return v.n
}

// Ptr returns the address, whether or not it has been freed.
func (v *View) Ptr() cuda.DevicePtr { return v.alloc.ptr + cuda.DevicePtr(v.off) }

// Origin returns where the view's allocation came from.
func (v *View) Origin() Origin { return v.alloc.Origin }

// Check reports whether the view can be used now.
func (v *View) Check() error {
	err := v.Acquire()
	if err == nil {
		v.Release()
	}
	return err
}

// Acquire keeps the memory from being freed until Release.
func (v *View) Acquire() error {
	if !v.valid() {
		return errNil
	}
	a := v.alloc
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.freed || v.freed {
		return ErrFreed
	}
	a.users++
	v.users++
	return nil
}

// AcquireOn is Acquire for work on device d.
func (v *View) AcquireOn(d *Device) error {
	if err := v.Acquire(); err != nil {
		return err
	}
	if have := v.alloc.Device; have != d {
		v.Release()
		return fmt.Errorf("the buffer is on device %d, not %d: %w", have.Device(), d.Device(), fs.ErrInvalid)
	}
	return nil
}

// Release ends an Acquire.
func (v *View) Release() {
	v.alloc.mu.Lock()
	defer v.alloc.mu.Unlock()
	v.alloc.users--
	v.users--
}

// Slice returns a view of n bytes at off.
func (v *View) Slice(off, n int64) (*View, error) {
	if err := v.Check(); err != nil {
		return nil, err
	}
	if off < 0 || n < 0 || off > v.n-n {
		return nil, fmt.Errorf("%d bytes at %d are not within the buffer's %d: %w", n, off, v.n, fs.ErrInvalid)
	}
	return &View{alloc: v.alloc, off: v.off + off, n: n}, nil
}

// Free ends the view. Freeing the first view of an allocation ends all of them, and gives back the
// memory if it is ours.
func (v *View) Free() error {
	if !v.valid() {
		return errNil
	}
	a := v.alloc
	a.registering.Lock()
	defer a.registering.Unlock()
	if err := v.markFreed(); err != nil || !v.isRoot {
		return err
	}
	err := a.unregister()
	if a.owned {
		err = errors.Join(err, a.Device.Free(a.ptr))
	}
	return errors.Join(err, a.Device.Release())
}

func (v *View) markFreed() error {
	a := v.alloc
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case v.freed:
		return ErrFreed
	case v.users > 0 || v.isRoot && a.users > 0:
		return ErrBusy
	}
	v.freed = true
	a.freed = a.freed || v.isRoot
	return nil
}

// Ledger returns that of the handle which made the view.
func (v *View) Ledger() *track.Ledger {
	if !v.valid() {
		return track.NewLedger("gds", 1)
	}
	return v.alloc.Ledger
}

// SameAllocation reports whether two views are of one allocation.
func (v *View) SameAllocation(other *View) bool { return v.alloc == other.alloc }
