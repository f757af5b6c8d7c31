//go:build linux && cgo && !nocuda

package cuda

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#cgo LDFLAGS: -lpthread
#include "calls.h"
*/
import "C"

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/csrc/dl"
)

type driver struct{ path string }

func bind(lib *dl.Library) error {
	for i := C.int(0); C.pcu_symbol_name(i) != nil; i++ {
		address, err := lib.Symbol(C.GoString(C.pcu_symbol_name(i)))
		if err != nil {
			return err
		}
		C.pcu_bind(i, address)
	}
	batch, _ := lib.Symbol("cuMemcpyBatchAsync_v2") // without it, copies are queued one by one
	C.pcu_bind_copy_batch(batch)
	return nil
}

func check(o C.pcu_outcome) error {
	switch o.code {
	case C.PCUDA_SUCCESS:
		return nil
	case C.PCU_CAPTURING:
		return ErrCapturing
	}
	return &Error{Func: C.GoString(o.function), Code: Result(o.code)}
}

func value[T ~int | ~int64 | ~uint64 | ~uintptr](o C.pcu_outcome) (T, error) {
	if err := check(o); err != nil {
		return 0, err
	}
	return T(o.value), nil
}

func driverResultName(r Result) string {
	if !loaded.Load() {
		return ""
	}
	return C.GoString(C.pcu_error_name(C.pcu_result(r)))
}

// ordinal keeps a number too large for C from wrapping round to a device that exists.
func (d Device) ordinal() C.int { return C.int(max(-1, min(d, math.MaxInt32))) }

func (v driver) start() error {
	if err := check(C.pcu_init()); err != nil {
		return err
	}
	n, err := v.DeviceCount()
	if err == nil && n == 0 {
		return &Error{Func: "cuDeviceGetCount", Code: ErrNoDevice}
	}
	return err
}

func (v driver) Path() string            { return v.path }
func (driver) Version() (Version, error) { return value[Version](C.pcu_version()) }
func (driver) DeviceCount() (int, error) { return value[int](C.pcu_device_count()) }

func (driver) DeviceName(d Device) (string, error) {
	var text [256]byte
	err := check(C.pcu_device_name(d.ordinal(), (*C.char)(unsafe.Pointer(&text)), C.int(len(text))))
	return unix.ByteSliceToString(text[:]), err
}

func (driver) PCIBusID(d Device) (string, error) {
	var text [32]byte
	err := check(C.pcu_device_bus_id(d.ordinal(), (*C.char)(unsafe.Pointer(&text)), C.int(len(text))))
	return unix.ByteSliceToString(text[:]), err
}

func (driver) DeviceUUID(d Device) (UUID, error) {
	var id UUID
	err := check(C.pcu_device_uuid(d.ordinal(), (*C.pcu_uuid)(unsafe.Pointer(&id))))
	return id, err
}

func (driver) Attribute(d Device, a Attribute) (int, error) {
	return value[int](C.pcu_device_get(d.ordinal(), C.pcu_device_attribute(a)))
}

func (driver) TotalMemory(d Device) (int64, error) {
	return value[int64](C.pcu_device_memory(d.ordinal()))
}

func (v driver) Retain(d Device) (Context, error) {
	sameAddress, err := v.Attribute(d, UsesHostPointers)
	if err != nil {
		return nil, err
	}
	handle, err := value[uintptr](C.pcu_retain(d.ordinal()))
	if err != nil {
		return nil, err
	}
	c := &primary{device: d, mayBatch: sameAddress != 0}
	c.handle.Store(handle)
	return c, nil
}
