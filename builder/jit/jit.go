package jit

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/csrc/dl"
	"github.com/penstock-go/penstock/probe"
)

// A Library is an op's compiled sources in this process. Get one from [Load]. It is safe for concurrent use.
type Library struct{ loaded *dl.Library }

// Load compiles the op with [builder.SharedLibrary], whose errors it shares, and loads it. The zero Host is this
// machine with this process's environment. An op that needs CPU features which this processor lacks is refused with
// an error that matches [errors.ErrUnsupported].
func Load(ctx context.Context, host probe.Host, op *builder.Op) (*Library, error) {
	// A program that cannot load anything should not wait for a compile to learn that.
	if _, err := dl.Open("libc.so.6"); errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("jit: %w", errors.Unwrap(err))
	}
	if err := op.CheckCPU(); err != nil {
		return nil, fmt.Errorf("jit: op %s: %w", op.Name, err)
	}
	path, err := builder.SharedLibrary(ctx, host, op)
	if err != nil {
		return nil, fmt.Errorf("jit: %w", err)
	}
	loaded, err := dl.Open(path)
	if err != nil {
		return nil, fmt.Errorf("jit: op %s: %w", op.Name, err)
	}
	return &Library{loaded}, nil
}

// Path returns the library's file in the cache.
func (l *Library) Path() string { return l.loaded.Path() }

// Symbol returns the address of a function or variable, which is valid for the life of the process. In C++ and CUDA,
// declare it extern "C". Go cannot call an address by itself: hand it to a line of C that does.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	address, err := l.loaded.Symbol(name)
	if err != nil {
		return nil, fmt.Errorf("jit: %w", err)
	}
	return address, nil
}
