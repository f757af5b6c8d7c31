//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import (
	"fmt"
	"math"
	"syscall"

	"github.com/penstock-go/penstock/csrc/cuda"
)

func (l *library) RegisterFile(fd int) (File, error) {
	const function = "cuFileHandleRegister"
	if fd < 0 || fd > math.MaxInt32 {
		return 0, &Error{Func: function, Errno: syscall.EBADF}
	}
	var f C.uintptr_t
	if err := l.whileOpen(function, func() C.pcf_status { return C.pcf_register_file(&f, C.int(fd)) }); err != nil {
		return 0, err
	}
	return File(f), nil
}

func (l *library) DeregisterFile(f File) error {
	const function = "cuFileHandleDeregister"
	if f == 0 {
		return &Error{Func: function, Code: CodeHandleNotRegistered}
	}
	if err := l.needOpen(function); err != nil {
		return err
	}
	cuda.Relaxed(func() { C.pcf_deregister_file(C.uintptr_t(f)) })
	return nil
}

func (l *library) RegisterBuffer(base Address, size int64) error {
	const function = "cuFileBufRegister"
	if base == 0 || size <= 0 {
		return invalid(function, "%d bytes at %#x", size, base)
	}
	return l.whileOpen(function, func() C.pcf_status { return C.pcf_register_buffer(C.uintptr_t(base), C.size_t(size)) })
}

func (l *library) DeregisterBuffer(base Address) error {
	return l.whileOpen("cuFileBufDeregister", func() C.pcf_status { return C.pcf_deregister_buffer(C.uintptr_t(base)) })
}

func (l *library) Read(f File, base Address, size, fileOffset, bufferOffset int64) (int64, error) {
	return l.transfer("cuFileRead", BatchEntry{File: f, Base: base, Size: size, FileOffset: fileOffset, BufferOffset: bufferOffset})
}

func (l *library) Write(f File, base Address, size, fileOffset, bufferOffset int64) (int64, error) {
	return l.transfer("cuFileWrite", BatchEntry{Write: true, File: f, Base: base, Size: size, FileOffset: fileOffset, BufferOffset: bufferOffset})
}

func (l *library) transfer(function string, e BatchEntry) (int64, error) {
	if err := l.admit(function, e); err != nil || e.Size == 0 {
		return 0, err
	}
	out := C.pcf_transfer(C.bool(e.Write), C.uintptr_t(e.File), C.uintptr_t(e.Base),
		C.size_t(e.Size), C.off_t(e.FileOffset), C.off_t(e.BufferOffset))
	return outcome(function, int64(out.count), syscall.Errno(out.error))
}

// admit refuses a transfer that the library would take for a huge one, or crash on.
func (l *library) admit(function string, e BatchEntry) error {
	switch {
	case e.File == 0:
		return &Error{Func: function, Code: CodeHandleNotRegistered}
	case e.Size < 0 || min(e.FileOffset, e.BufferOffset) < 0 || max(e.FileOffset, e.BufferOffset) > math.MaxInt64-e.Size:
		return invalid(function, "size %d, file offset %d, buffer offset %d", e.Size, e.FileOffset, e.BufferOffset)
	case e.Base == 0 && e.Size > 0:
		return invalid(function, "the buffer's address is zero")
	}
	return l.needOpen(function)
}

// outcome decodes a count. errno is 0 where there was none to take, as on a stream or in a batch.
func outcome(function string, count int64, errno syscall.Errno) (int64, error) {
	switch {
	case count >= 0:
		return count, nil
	case count == -1 && errno != 0:
		return 0, &Error{Func: function, Errno: errno}
	case count == -1:
		return 0, &Error{Func: function, Code: CodeIOError}
	case count > -codeBase: // no code is this small; batches pass on the kernel's negated errno
		return 0, &Error{Func: function, Errno: syscall.Errno(-count)}
	}
	return 0, &Error{Func: function, Code: Code(-count)}
}

func invalid(function, format string, args ...any) error {
	return fmt.Errorf("%w: %s", &Error{Func: function, Code: CodeInvalidValue}, fmt.Sprintf(format, args...))
}
