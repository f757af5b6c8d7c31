//go:build linux && cgo && !nouring

package uring

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#include "uring.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"
)

// Built reports whether the op is in this binary.
const Built = C.PK_URING_BUILT != 0

// A Ring is an io_uring. One thread submits to it, and must outlive its operations.
type Ring struct {
	c      *C.pk_uring
	pushed []C.pk_uring_op
	done   [][2]int64
}

// Open returns a ring with room for depth operations.
func Open(depth int) (*Ring, error) {
	if !Built {
		return nil, fmt.Errorf("the io_uring op is not in this binary: it needs the headers of Linux 5.4 or later to build: %w", errors.ErrUnsupported)
	}
	c, err := C.pk_uring_open(C.int(depth))
	if c == nil {
		return nil, os.NewSyscallError("io_uring_setup", err)
	}
	return &Ring{c: c, pushed: make([]C.pk_uring_op, 0, depth), done: make([][2]int64, depth)}, nil
}

// Push adds an operation to the next submission. The memory at addr must stay until it completes.
func (r *Ring) Push(tag, fd int, write bool, addr uintptr, n int, off int64) {
	op := C.pk_uring_op{tag: C.int64_t(tag), fd: C.int64_t(fd), offset: C.int64_t(off), addr: C.uint64_t(addr), len: C.uint64_t(n)}
	if write {
		op.write = 1
	}
	r.pushed = append(r.pushed, op)
}

// Submit starts the pushed operations.
func (r *Ring) Submit() {
	if len(r.pushed) > 0 {
		C.pk_uring_submit(r.c, unsafe.SliceData(r.pushed), C.int(len(r.pushed)))
		r.pushed = r.pushed[:0]
	}
}

// Enter submits, then waits for atLeast results: each a tag, and a count or a negated errno.
func (r *Ring) Enter(atLeast int) [][2]int64 {
	out := (*C.pk_uring_done)(unsafe.Pointer(unsafe.SliceData(r.done)))
	n := C.pk_uring_enter(r.c, unsafe.SliceData(r.pushed), C.int(len(r.pushed)), C.int(atLeast), out)
	r.pushed = r.pushed[:0]
	return r.done[:n]
}

// Close releases the ring.
func (r *Ring) Close() error {
	C.pk_uring_close(r.c)
	return nil
}
