package cuda

import (
	"errors"
	"fmt"
	"io/fs"
)

// Failures that the driver has no code for.
var (
	ErrBadPointer    = errors.New("not mapped GPU memory")
	ErrForeignStream = errors.New("the stream belongs to another CUDA context")
	ErrCapturing     = fmt.Errorf("the stream is capturing a CUDA graph; use another stream, or wait until the capture has ended: %w", fs.ErrInvalid)
	ErrAbandoned     = errors.New("the gate was never queued on a stream")
)

// ErrBadDriver marks a driver that is installed, and is too old or damaged. The machine may well have a GPU.
var ErrBadDriver = errors.New("the NVIDIA driver cannot be used")

// ErrNoDriver marks a search that found no driver.
var ErrNoDriver = errors.New("no usable NVIDIA driver was found")

// ErrBuild marks a program that can use no driver, because of how it was built. The machine may well have a GPU.
var ErrBuild = errors.New("this program cannot use a GPU")

// An Error is a failed call into the driver.
type Error struct {
	Func string // the symbol, such as cuMemAlloc_v2
	Code Result
}

func (e *Error) Error() string { return e.Func + ": " + e.Code.Error() }
func (e *Error) Unwrap() error { return e.Code }

// An UnavailableError says why this process cannot use CUDA. It matches [errors.ErrUnsupported].
type UnavailableError struct {
	Reason error
	Remedy string // a sentence
}

func (e *UnavailableError) Error() string   { return e.Reason.Error() + ". " + e.Remedy }
func (e *UnavailableError) Unwrap() []error { return []error{e.Reason, errors.ErrUnsupported} }
