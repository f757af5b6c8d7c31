package storage

import (
	"context"
	"errors"
	"io"

	"github.com/penstock-go/penstock/internal/core/digest"
)

// serverFS is what the file systems of packages remote and s3 know beyond an fs.FS.
type serverFS interface {
	Digest(name string) (stated digest.Digest, checked bool)
	Confirm(names []string, reread bool) error
}

// Digest returns the hash that a server states for a file that has been opened, if any. checked says that the file is a local
// copy which has been compared with it, and not written since.
func (f FS) Digest(name string) (stated digest.Digest, checked bool) {
	if server, ok := f.fsys.(serverFS); ok {
		return server.Digest(name)
	}
	return digest.Digest{}, false
}

// Confirm fails if a server has replaced any of these files since it was opened. reread lets it fetch the bytes a second time
// from a server that has no other way to tell.
func (f FS) Confirm(names []string, reread bool) error {
	if server, ok := f.fsys.(serverFS); ok {
		return server.Confirm(names, reread)
	}
	return nil
}

// Variant returns the one that the file system's address names, as hf://owner/name:Q4_K_M does, or "".
func (f FS) Variant() string {
	if named, ok := f.base.(interface{ Variant() string }); ok {
		return named.Variant()
	}
	return ""
}

// ReadAgain fills p with exactly the bytes at off, whether or not the object is open. Any goroutine may call it.
func (o *Object) ReadAgain(ctx context.Context, p []byte, off int64) error {
	again, err := o.in.With(ctx).Open(o.name)
	if err != nil {
		return err
	}
	defer again.Close()
	switch {
	case !o.isStill(again.identity):
		return o.changed()
	case again.source != nil:
		return again.source.ReadAt(ctx, p, off)
	}
	if _, err = again.file.ReadAt(p, off); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
