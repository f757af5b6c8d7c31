//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"syscall"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/weights"
)

// A failure is an error as Python gets it. penstock/_errors.py has an exception for each kind.
type failure struct {
	Kind    string        `json:"kind"`
	Errno   syscall.Errno `json:"errno"` // for the kind "os", which Python divides by it
	Message string        `json:"message"`
}

// causes is in order of precedence, as an error can match several.
var causes = []struct {
	err   error
	kind  string
	errno syscall.Errno
}{
	{weights.ErrChecksum, "checksum", 0},
	{fs.ErrNotExist, "os", syscall.ENOENT},
	{weights.ErrFormat, "format", 0},
	{syscall.ENOMEM, "memory", 0},
	{checkpoint.ErrBusy, "os", syscall.EBUSY},
	{fs.ErrInvalid, "value", 0},
	{fs.ErrClosed, "value", 0},
	{fs.ErrPermission, "os", syscall.EACCES},
	{fs.ErrExist, "os", syscall.EEXIST},
	{context.DeadlineExceeded, "os", syscall.ETIMEDOUT},
	{io.ErrUnexpectedEOF, "os", syscall.EIO},
	{errors.ErrUnsupported, "unsupported", 0},
}

func classify(err error) failure {
	for _, c := range causes {
		if errors.Is(err, c.err) {
			return failure{c.kind, c.errno, err.Error()}
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return failure{"os", errno, err.Error()}
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return failure{"os", syscall.ETIMEDOUT, err.Error()}
	}
	// What is left comes from a server, a driver, or a file that changed while it was read.
	return failure{"os", syscall.EIO, err.Error()}
}
