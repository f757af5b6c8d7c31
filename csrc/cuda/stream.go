//go:build linux && cgo && !nocuda

package cuda

// #include "calls.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// Enqueue hands its slice to C as it is, so these fail to compile unless the layouts agree.
var (
	_ [unsafe.Sizeof(Copy{})]byte        = [C.sizeof_pcu_copy]byte{}
	_ [unsafe.Offsetof(Copy{}.Host)]byte = [unsafe.Offsetof(C.pcu_copy{}.host)]byte{}
	_ [unsafe.Offsetof(Copy{}.Len)]byte  = [unsafe.Offsetof(C.pcu_copy{}.length)]byte{}
	_ [unsafe.Offsetof(Copy{}.Rows)]byte = [unsafe.Offsetof(C.pcu_copy{}.rows)]byte{}
)

func (c *primary) NewStream() (Stream, error) { return value[Stream](C.pcu_stream_create(c.raw())) }

func (c *primary) DestroyStream(s Stream) error {
	return check(C.pcu_stream_destroy(c.raw(), C.uintptr_t(s)))
}

func (c *primary) SyncStream(s Stream) error {
	return check(C.pcu_stream_sync(c.raw(), C.uintptr_t(s)))
}

func (c *primary) QueryStream(s Stream) (bool, error) {
	o := C.pcu_stream_query(c.raw(), C.uintptr_t(s))
	if Result(o.code) == ErrNotReady {
		return false, nil
	}
	err := check(o)
	return err == nil, err
}

func (c *primary) CheckStream(s Stream) error {
	// The driver reads through a handle, and nothing is ever mapped in the first page.
	if s > StreamPerThread && s < 4096 {
		return fmt.Errorf("%#x is not a stream: %w", s, ErrInvalidHandle)
	}
	owner, err := value[ContextHandle](C.pcu_stream_context(c.raw(), C.uintptr_t(s)))
	if err == nil && owner != ContextHandle(c.raw()) {
		return fmt.Errorf("%w, not to the primary context of device %d", ErrForeignStream, c.device)
	}
	return err
}

func (c *primary) CheckNotCapturing(s Stream) error {
	return check(C.pcu_stream_live(c.raw(), C.uintptr_t(s)))
}

func (c *primary) NewEvent() (Event, error) {
	return value[Event](C.pcu_event_create(c.raw()))
}

func (c *primary) DestroyEvent(e Event) error {
	return check(C.pcu_event_destroy(c.raw(), C.uintptr_t(e)))
}

func (c *primary) SyncEvent(e Event) error { return check(C.pcu_event_sync(c.raw(), C.uintptr_t(e))) }

func (c *primary) PollEvent(e Event) error { return check(C.pcu_event_poll(c.raw(), C.uintptr_t(e))) }

func (c *primary) WaitEvent(s Stream, e Event) error {
	return check(C.pcu_stream_wait(c.raw(), C.uintptr_t(s), C.uintptr_t(e)))
}

func (c *primary) Enqueue(dir Direction, copies []Copy, s Stream, done Event) error {
	for _, one := range copies {
		if one.Len < 0 {
			return negative(one.Len)
		}
	}
	list := (*C.pcu_copy)(unsafe.Pointer(unsafe.SliceData(copies)))
	return check(C.pcu_enqueue(c.raw(), dir == ToDevice, C.bool(c.mayBatch), list, C.size_t(len(copies)), C.uintptr_t(s), C.uintptr_t(done)))
}

func (c *primary) CopyToDevice(ptr DevicePtr, p []byte, s Stream) error {
	return check(C.pcu_copy_now(c.raw(), true, C.pcu_deviceptr(ptr), first(p), C.int64_t(len(p)), C.uintptr_t(s)))
}

func (c *primary) CopyToHost(ptr DevicePtr, p []byte, s Stream) error {
	return check(C.pcu_copy_now(c.raw(), false, C.pcu_deviceptr(ptr), first(p), C.int64_t(len(p)), C.uintptr_t(s)))
}
