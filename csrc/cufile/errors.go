package cufile

import (
	"errors"
	"fmt"
	"syscall"
)

var (
	// ErrWouldHang marks the refusal to call a library that would never return on this machine.
	// An error that matches it also matches errors.ErrUnsupported.
	ErrWouldHang = errors.New("libcufile would hang")
	// ErrNotLoadable marks a library that is there but cannot be used.
	ErrNotLoadable = errors.New("found, not loadable")
)

// An Error is the failure of one cuFile function. It has a Code or an Errno, and errors.Is finds either.
type Error struct {
	Func  string
	Code  Code
	Errno syscall.Errno
	CUDA  int32 // the CUresult behind the failure, or 0 if cuFile gave none
}

func (e *Error) Error() string {
	if e.CUDA != 0 {
		return fmt.Sprintf("%s: %v (CUDA error %d)", e.Func, e.Unwrap(), e.CUDA)
	}
	return fmt.Sprintf("%s: %v", e.Func, e.Unwrap())
}

func (e *Error) Unwrap() error {
	if e.Errno != 0 {
		return e.Errno
	}
	return e.Code
}

// Public gives the twin that package gds/cufile has for a Code or an *Error. That package sets it as it
// is initialised, so that its types are found in the errors of package gds, which cannot import it.
var Public func(error) error

// As finds the public twin of e.
func (e *Error) As(target any) bool { return Public != nil && errors.As(Public(e), target) }

// As finds the public twin of c.
func (c Code) As(target any) bool { return Public != nil && errors.As(Public(c), target) }

// ErrNotFound marks a search that found no libcufile.
var ErrNotFound = errors.New("libcufile.so.0 was not found")
