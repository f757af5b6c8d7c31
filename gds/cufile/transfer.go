package cufile

import (
	"fmt"
	"io"
	"math"
	"os"

	raw "github.com/penstock-go/penstock/csrc/cufile"

	"github.com/penstock-go/penstock/internal/core/cufileio"
)

// An Entry is one transfer, between all of Memory and the file's bytes from Offset on.
type Entry struct {
	Write  bool // to the file
	File   *File
	Memory Memory
	Offset int64
}

func (e Entry) failed(err error) error {
	if err == nil {
		return nil
	}
	op := "read"
	if e.Write {
		op = "write"
	}
	if e.File != nil && e.File.ours != nil {
		op += " " + e.File.ours.Name()
	}
	return failed(fmt.Sprintf("%s at %d", op, e.Offset), err)
}

// A transfer holds an entry's driver, file and memory until end.
type transfer struct {
	cufileio.Transfer
	entry Entry
	lease
}

func (d *Driver) begin(e Entry) (*transfer, error) {
	t := &transfer{entry: e}
	if err := t.hold(d); err != nil {
		return nil, e.failed(err)
	}
	if e.Offset < 0 || e.Offset > math.MaxInt64-t.size {
		t.end()
		return nil, e.failed(invalid("no file has %d bytes at this offset", t.size))
	}
	t.BatchEntry = raw.BatchEntry{Write: e.Write, File: e.File.handle, Base: t.base, Size: t.size, FileOffset: e.Offset, BufferOffset: t.offset}
	t.Bounds, t.Host = bounds{e.File.ours}, t.view == nil
	return t, nil
}

func (t *transfer) hold(d *Driver) error {
	f := t.entry.File
	switch {
	case f == nil || f.driver == nil:
		return unmade("file")
	case f.driver != d:
		return invalid("the file is registered with another driver")
	case f.theirs.Control(func(uintptr) {}) != nil:
		return errFileClosed
	}
	// A file in use also keeps its driver from closing.
	if err := f.enter(); err != nil {
		return err
	}
	err := t.begin(d, t.entry.Memory)
	if err != nil {
		f.leave()
	}
	return err
}

func (t *transfer) end() {
	t.lease.end()
	t.entry.File.leave()
}

// addressHostDirectly is for batches and streams. In a batch, cuFile 1.15 ignores the offset into
// registered host memory, and reports success for the wrong bytes.
func (t *transfer) addressHostDirectly() {
	if t.host != nil {
		t.Base, t.BufferOffset = t.base+raw.Address(t.offset), 0
	}
}

// outcome gives the error of a transfer that has ended. As in package io, the end of a file is not wrapped.
func (t *transfer) outcome() error {
	if t.Err == io.EOF { //nolint:errorlint // only the bare one
		return io.EOF
	}
	return t.entry.failed(t.Err)
}

// bounds are those of an os.File. Only a regular one has an end that is known.
type bounds struct{ file *os.File }

func (bounds) WriteAlign() int64 { return 1 }

func (b bounds) SizeHeld() (int64, error) {
	info, err := b.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return math.MaxInt64, err
	}
	return info.Size(), nil
}

func (b bounds) Present(off, n int64) int64 {
	size, _ := b.SizeHeld() // the read will meet the error too
	return min(n, max(size-off, 0))
}
