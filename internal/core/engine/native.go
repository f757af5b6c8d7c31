package engine

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/penstock-go/penstock/csrc/kaio"
	"github.com/penstock-go/penstock/csrc/uring"
)

// A ring is a kernel queue, as csrc/kaio and csrc/uring offer it.
type ring interface {
	Push(tag, fd int, write bool, addr uintptr, n int, off int64)
	// Enter submits, and waits for atLeast results: pairs of a tag and a count or a negated errno.
	Enter(atLeast int) [][2]int64
	Submit()
	Close() error
}

// native adapts a ring, and keeps each buffer in place while the kernel has its address.
type native struct {
	ring
	pins []runtime.Pinner
	done []Completion
}

func newNative(r ring, depth int) *native {
	return &native{ring: r, pins: make([]runtime.Pinner, depth)}
}

func (q *native) Push(op Op) {
	data := unsafe.SliceData(op.Buf)
	q.pins[op.Tag].Pin(data)
	q.ring.Push(op.Tag, op.File.FD, op.Write, uintptr(unsafe.Pointer(data)), len(op.Buf), op.Off)
}

func (q *native) Wait(atLeast int) []Completion {
	q.done = q.done[:0]
	for _, result := range q.Enter(atLeast) {
		c := Completion{Tag: int(result[0])}
		if result[1] < 0 {
			c.Err = syscall.Errno(-result[1])
		} else {
			c.N = int(result[1])
		}
		q.pins[c.Tag].Unpin()
		q.done = append(q.done, c)
	}
	return q.done
}

func openKernelAIO(depth int) (Queue, error) {
	r, err := kaio.Open(depth)
	switch {
	case err == nil:
		return newNative(r, depth), nil
	case errors.Is(err, syscall.EAGAIN):
		return nil, fmt.Errorf("%w: the system's limit fs.aio-max-nr is used up. Raise it, or lower QueueDepth and Parallelism", err)
	default:
		return nil, explainRefusal(err, "a seccomp filter or the kernel's configuration")
	}
}

func openUring(depth int) (Queue, error) {
	r, err := uring.Open(depth)
	switch {
	case err == nil:
		return newNative(r, depth), nil
	case errors.Is(err, syscall.ENOMEM):
		return nil, fmt.Errorf("%w: rings count against the memlock limit. Raise it (ulimit -l), or lower QueueDepth and Parallelism", err)
	default:
		return nil, explainRefusal(err, "a seccomp filter, kernel.io_uring_disabled, or a kernel before 5.6")
	}
}

func explainRefusal(err error, suspects string) error {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ENOSYS) {
		return fmt.Errorf("%w: forbidden by %s: %w", err, suspects, errors.ErrUnsupported)
	}
	return err
}
