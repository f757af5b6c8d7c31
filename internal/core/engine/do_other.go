//go:build !linux

package engine

import (
	"errors"
	"io"
)

// Do runs op on the calling goroutine.
func Do(op Op) (n int, err error) {
	if op.Write {
		n, err = op.File.File.WriteAt(op.Buf, op.Off)
	} else {
		n, err = op.File.File.ReadAt(op.Buf, op.Off)
	}
	// An error after some bytes comes again when the caller asks for the rest.
	if n > 0 || errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}
