//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

type lockRequest struct {
	Object objectID
	Device device // a GPU to pin it for, or host to lock it in RAM only
	Bytes  int64
}

type registerRequest struct {
	Object objectID
	memory
}

// A closer is an object whose Close is all that matters.
type closer func() error

func (c closer) Close() error { return c() }

func init() {
	register("lock", lock)
	register("register", registerWithCuFile)
}

// lock returns the address of new, zeroed host memory, which lasts until its object is closed.
func lock(_ context.Context, _ *job, request lockRequest) (uintptr, error) {
	if room := hostmem.RoomFor(request.Bytes); request.Bytes <= 0 {
		return 0, fmt.Errorf("%d bytes cannot be locked: %w", request.Bytes, fs.ErrInvalid)
	} else if request.Bytes > room {
		return 0, fmt.Errorf("%d bytes are to be locked, and the host has %d free: %w", request.Bytes, room, syscall.ENOMEM)
	}
	t, err := handleFor(request.Device)
	if err != nil {
		return 0, err
	}
	var buffer interface {
		Bytes() []byte
		Free() error
	}
	if t.GPU != nil {
		buffer, err = t.GPU.AllocHost(request.Bytes)
	} else {
		buffer, err = t.Host.Alloc(int(request.Bytes))
	}
	if err != nil {
		return 0, err
	}
	var pinner runtime.Pinner // Python keeps the address
	pinner.Pin(&buffer.Bytes()[0])
	keepObject(request.Object, closer(func() error {
		pinner.Unpin()
		return buffer.Free()
	}))
	return hostmem.Address(buffer.Bytes()), nil
}

// A registration is a GPU buffer that cuFile does DMA straight into.
type registration struct{ *gds.Buffer }

func (r registration) Close() error { return r.Free() }

func registerWithCuFile(_ context.Context, _ *job, request registerRequest) (nothing, error) {
	data, err := new(loan).borrow(request.memory) // the registration ends the loan
	if err == nil && data.GPU != nil {
		_ = data.GPU.Register() // transfers work without it, through cuFile's own buffer
		keepObject(request.Object, registration{data.GPU})
	}
	return nothing{}, err
}
