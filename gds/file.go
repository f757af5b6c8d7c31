package gds

import (
	"context"
	"sync"

	"github.com/penstock-go/penstock/internal/core/fetch"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A File is an open file of a [Handle].
type File struct {
	h      *Handle
	host   *hostio.File // of a source, only the ledger's part is set
	source *fetch.File  // nil for a local file

	registering  sync.Once
	registration registration
}

// Name returns the name by which the file was opened.
func (f *File) Name() string { return f.host.Name }

// Size returns the file's length in bytes.
func (f *File) Size() (int64, error) {
	if f.source != nil {
		return f.source.Size()
	}
	return f.host.Size()
}

// ReadAt fills dst from offset off. At the end of the file it returns the true count and [io.EOF].
func (f *File) ReadAt(dst *Buffer, off int64) (int64, error) {
	return f.h.start(context.Background(), track.Spec{Blocking: true}, asRows(Range{f, dst, off})).req.WaitAt()
}

// WriteAt writes src at offset off.
func (f *File) WriteAt(src *Buffer, off int64) (int64, error) {
	return f.h.start(context.Background(), track.Spec{Write: true, Blocking: true}, asRows(Range{f, src, off})).Wait()
}

// StartRead starts to fill dst from offset off. It blocks only while the handle has MaxPending reads.
// When ctx ends, the blocks that have not begun are dropped.
func (f *File) StartRead(ctx context.Context, dst *Buffer, off int64) *Request {
	return f.h.start(ctx, track.Spec{}, asRows(Range{f, dst, off}))
}

// StartWrite starts to write src at offset off. It blocks and is cancelled as [File.StartRead] is.
func (f *File) StartWrite(ctx context.Context, src *Buffer, off int64) *Request {
	return f.h.start(ctx, track.Spec{Write: true}, asRows(Range{f, src, off}))
}

// Sync is [aio.File.Sync] for this file.
func (f *File) Sync() error {
	if f.source != nil {
		return f.source.Sync()
	}
	return f.host.Sync()
}

// Truncate is [aio.File.Truncate] for this file. The requests that it waits for include those on streams.
func (f *File) Truncate(size int64) error { return f.host.Truncate(size) }

// Preallocate is [aio.File.Preallocate] for this file.
func (f *File) Preallocate(off, n int64) error { return f.host.Preallocate(off, n) }

// PunchHole is [aio.File.PunchHole] for this file.
func (f *File) PunchHole(off, n int64) error { return f.host.PunchHole(off, n) }

// Close is [aio.File.Close] for this file.
func (f *File) Close() error { return f.host.Close() }
