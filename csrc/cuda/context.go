//go:build linux && cgo && !nocuda

package cuda

// #include "calls.h"
import "C"

import (
	"runtime"
	"sync/atomic"
)

type primary struct {
	device Device
	handle atomic.Uintptr // zero once released, which the C side refuses
	// A batch of copies hands host addresses to the GPU as they are. Where registered memory has another address
	// there, as under WSL2, that is a fault which ends the context. Single copies translate the address.
	mayBatch bool
}

func (c *primary) raw() C.uintptr_t { return C.uintptr_t(c.handle.Load()) }
func (c *primary) Device() Device   { return c.device }

func (c *primary) Release() error {
	// A second release would drop somebody else's reference, and their memory with it.
	if c.handle.Swap(0) == 0 {
		return &Error{Func: "second Release", Code: ErrInvalidContext}
	}
	return check(C.pcu_release(c.device.ordinal()))
}

func (c *primary) Do(f func()) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pushed := C.pcu_push(c.raw())
	if err := check(pushed); err != nil {
		return err
	}
	defer func() { err = check(C.pcu_pop(pushed, C.pcu_outcome{})) }()
	f()
	return nil
}

// Relaxed runs f on a thread whose calls into CUDA neither fail because a graph is being captured nor
// ruin the capture. It is for calls into other libraries that need no context. It never loads the driver.
func Relaxed(f func()) {
	if loaded.Load() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		mode := C.pcu_relax()
		defer C.pcu_restore(mode)
	}
	f()
}
