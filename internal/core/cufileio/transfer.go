// Package cufileio is the policy between files and cuFile: how its counts are read, a handle's session with
// it, and the evidence of the path that it takes. Packages gds and gds/cufile both stand on it.
package cufileio

import (
	"fmt"
	"io"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// Bounds are the limits that a file sets to a transfer.
type Bounds interface {
	// Present returns how many of the n bytes at off are in the file. It may miss that the file has shrunk.
	Present(off, n int64) int64
	// SizeHeld asks for the file's length.
	SizeHeld() (int64, error)
	// WriteAlign is the power of two at a multiple of which a short write is continued.
	WriteAlign() int64
}

// A Transfer is one range for cuFile to move. It lets no short count pass for success.
type Transfer struct {
	cufile.BatchEntry
	Bounds Bounds
	Host   bool // the memory is not on a GPU

	N   int64 // moved so far
	Err error // [io.EOF] for a read that met the end of its file
}

// Rest returns what to ask cuFile for now. A read that passes the end of its file overwrites the memory
// beyond it, so it is cut there.
func (t *Transfer) Rest() cufile.BatchEntry {
	rest := t.BatchEntry
	rest.FileOffset += t.N
	rest.BufferOffset += t.N
	rest.Size -= t.N
	if !t.Write {
		rest.Size = t.Bounds.Present(rest.FileOffset, rest.Size)
	}
	return rest
}

// Unfinished reports whether bytes are left, and nothing has failed.
func (t *Transfer) Unfinished() bool { return t.Err == nil && t.N < t.Size }

// Step makes one blocking call for the rest, or for as much as stays on this thread. The context is current.
func (t *Transfer) Step(lib cufile.Library) {
	call, rest := lib.Read, t.Rest()
	if t.Write {
		call = lib.Write
	}
	if !t.Host && rest.Size > maxCallBytes {
		// Taking half at most leaves no sliver, which posix_gds_min_kb would keep from DMA.
		end := rest.FileOffset + min(maxCallBytes, rest.Size/2)
		rest.Size = end&^(hostmem.MaxAlign-1) - rest.FileOffset
	}
	var n int64
	if rest.Size > 0 {
		n, t.Err = call(rest.File, rest.Base, rest.Size, rest.FileOffset, rest.BufferOffset)
	}
	if t.Err == nil {
		t.advance(n)
	}
}

// Queue puts the whole transfer on a stream. Once that has run it, give the op's result to End.
func (t *Transfer) Queue(lib cufile.Library, stream cufile.Stream) (cufile.AsyncOp, error) {
	if t.Err != nil {
		return nil, t.Err
	}
	call := lib.ReadAsync
	if t.Write {
		call = lib.WriteAsync
	}
	return call(t.File, t.Base, t.Size, t.FileOffset, t.BufferOffset, stream)
}

// advance takes the count of a call that another can follow.
func (t *Transfer) advance(n int64) {
	left := t.Size - t.N
	if t.Write && n < left {
		n &^= t.Bounds.WriteAlign() - 1
	}
	if n > 0 && n < left {
		t.N += n
		return
	}
	t.End(n, nil)
}

// End takes the result of the last call.
func (t *Transfer) End(n int64, err error) {
	if left := t.Size - t.N; n > left {
		t.Err = fmt.Errorf("cuFile reports %d bytes of the %d asked for", n, left)
		return
	}
	t.N += n
	switch {
	case err != nil || t.N == t.Size:
		t.Err = err
	case t.Write:
		t.Err = fmt.Errorf("cuFile wrote %d of %d bytes: %w", t.N, t.Size, io.ErrShortWrite)
	case t.atEnd():
		t.Err = io.EOF
	default:
		t.Err = fmt.Errorf("cuFile read %d of %d bytes: %w", t.N, t.Size, io.ErrUnexpectedEOF)
	}
}

func (t *Transfer) atEnd() bool {
	size, err := t.Bounds.SizeHeld()
	return err == nil && t.FileOffset+t.N >= size
}
