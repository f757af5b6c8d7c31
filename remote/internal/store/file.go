package store

import (
	"context"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/digest"
)

func openLocal(name string) (fs.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// A file is an open object.
type file struct {
	ctx    context.Context
	info   Info
	digest digest.Digest
	source aio.StreamingSource
	closed atomic.Bool

	// Read streams, as a request for each of its calls would be slow.
	body io.ReadCloser
	off  int64
	sum  hash.Hash // of what Read has returned, if there is a digest
}

const readStepBytes = 32 << 20

// Source returns the bytes for a handle. Closing either closes both.
func (f *file) Source() aio.Source { return fileSource{f.source, f} }

type fileSource struct {
	aio.StreamingSource
	file *file
}

func (s fileSource) Close() error { return s.file.Close() }

func (f *file) Stat() (fs.FileInfo, error) { return fileInfo{f.info}, nil }

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	switch {
	case f.closed.Load():
		return 0, fs.ErrClosed
	case off >= f.info.Bytes:
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), f.info.Bytes-off))
	if err := f.source.ReadAt(f.ctx, p[:n], off); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Read(p []byte) (n int, err error) {
	switch {
	case f.closed.Load():
		return 0, fs.ErrClosed
	case f.off == f.info.Bytes:
		return 0, io.EOF
	case f.body == nil:
		if f.body, err = f.source.ReadRange(f.ctx, f.off, min(f.info.Bytes-f.off, readStepBytes)); err != nil {
			return 0, err
		}
	}
	n, err = f.body.Read(p)
	if errors.Is(err, io.EOF) {
		err = f.body.Close()
		f.body = nil
	}
	if mismatch := f.verify(p[:n]); mismatch != nil {
		return 0, &fs.PathError{Op: "read", Path: f.info.Path, Err: mismatch}
	}
	f.off += int64(n)
	return n, err
}

// verify hashes the bytes that Read is about to return, and compares the hash if they are the last.
func (f *file) verify(p []byte) error {
	if !f.digest.Stated() {
		return nil
	}
	if f.sum == nil {
		f.sum = f.digest.New(f.info.Bytes)
	}
	if f.sum.Write(p); f.off+int64(len(p)) < f.info.Bytes {
		return nil
	}
	return f.digest.Compare(f.sum.Sum(nil))
}

func (f *file) Close() error {
	if f.closed.Swap(true) {
		return fs.ErrClosed
	}
	if f.body != nil {
		_ = f.body.Close() // Read has reported all that matters
	}
	return f.source.Close()
}

// A folder is listed at the first ReadDir.
type folder struct {
	fs      FS
	info    Info
	listed  bool
	entries []fs.DirEntry
}

func (d *folder) Stat() (fs.FileInfo, error) { return fileInfo{d.info}, nil }
func (*folder) Read([]byte) (int, error)     { return 0, syscall.EISDIR }
func (*folder) Close() error                 { return nil }

func (d *folder) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.entries, err = d.fs.ReadDir(d.info.Path); err != nil {
			return nil, err
		}
		d.listed = true
	}
	switch {
	case n <= 0:
		n = len(d.entries)
	case len(d.entries) == 0:
		return nil, io.EOF
	}
	n = min(n, len(d.entries))
	entries, d.entries = d.entries[:n:n], d.entries[n:]
	return entries, nil
}
