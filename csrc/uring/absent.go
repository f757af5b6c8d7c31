//go:build !linux || !cgo || nouring

package uring

import (
	"errors"
	"fmt"
)

// Built reports whether the op is in this binary.
const Built = false

// A Ring cannot be opened in this build.
type Ring interface {
	Push(tag, fd int, write bool, addr uintptr, n int, off int64)
	Submit()
	Enter(atLeast int) [][2]int64
	Close() error
}

// Open says that the op was left out.
func Open(int) (Ring, error) {
	return nil, fmt.Errorf("the io_uring op is not in this binary: it needs Linux, cgo and no nouring tag: %w", errors.ErrUnsupported)
}
