package aio

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/penstock-go/penstock/internal/core/fetch"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A File is an open file of a [Handle].
type File struct {
	h      *Handle
	host   *hostio.File // of a source, only the ledger's part is set
	source *fetch.File  // nil for a local file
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

// ReadAt implements [io.ReaderAt], in parallel.
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	if f.mayInline(p) && f.host.ReadHot(p, off) {
		f.h.ledger.Counters.CountHot(len(p))
		return len(p), nil
	}
	return f.transfer(false, p, off)
}

// WriteAt implements [io.WriterAt], in parallel.
func (f *File) WriteAt(p []byte, off int64) (int, error) { return f.transfer(true, p, off) }

// StartRead starts to fill p from offset off. It blocks only while the handle has MaxPending reads.
// When ctx ends, the blocks that have not begun are dropped.
func (f *File) StartRead(ctx context.Context, p []byte, off int64) *Request {
	return f.h.start(ctx, track.Spec{}, Range{f, p, off})
}

// StartWrite starts to write p at offset off. It blocks and is cancelled as [File.StartRead] is.
func (f *File) StartWrite(ctx context.Context, p []byte, off int64) *Request {
	return f.h.start(ctx, track.Spec{Write: true}, Range{f, p, off})
}

// Sync waits for the writes started so far and makes the file durable, with its name if it was opened
// with O_CREATE. Once a write or a Sync of this File has failed, or a write has been cancelled after it
// began, every later Sync fails.
func (f *File) Sync() error {
	if f.source != nil {
		return f.source.Sync()
	}
	return f.host.Sync()
}

// Truncate sets the file's length. Like Preallocate and PunchHole, it first waits for the file's requests
// that have been started so far, needs a file that is open for writing, and is durable after Sync. Where
// the file system or the device cannot do it, the error matches [errors.ErrUnsupported].
func (f *File) Truncate(size int64) error { return f.host.Truncate(size) }

// Preallocate reserves disk space for n bytes at off, and extends the file to their end if it is shorter.
// Bytes that were there are kept, and new ones read as zeros. On a full disk it may fail after taking all the
// space that there was, and extending the file over it, as on ext4. Truncate gives that back.
func (f *File) Preallocate(off, n int64) error { return f.host.Preallocate(off, n) }

// PunchHole makes n bytes at off read as zeros, and frees the whole blocks among them. The length stays.
func (f *File) PunchHole(off, n int64) error { return f.host.PunchHole(off, n) }

// Close waits for the file's requests and closes it. It does not sync. It fails if one of those
// requests failed and nobody has collected the error.
func (f *File) Close() error { return f.host.Close() }

// maxInline bounds the threads that small blocking calls hold in the kernel. More wait in the queue.
const maxInline = 128

func (f *File) mayInline(p []byte) bool {
	return len(p) <= f.h.cfg.BlockSize && f.h.cfg.Engine <= EngineThreads && f.source == nil
}

// transfer runs one block on the caller's goroutine, as a hand-off would take longer than the copy.
func (f *File) transfer(write bool, p []byte, off int64) (int, error) {
	h := f.h
	if f.mayInline(p) {
		room := h.inline.Add(1) <= maxInline
		defer h.inline.Add(-1)
		if room {
			return f.transferInline(write, p, off)
		}
	}
	n, err := h.start(context.Background(), track.Spec{Write: write, Blocking: true}, Range{f, p, off}).req.WaitAt()
	return int(n), err
}

func (f *File) transferInline(write bool, p []byte, off int64) (int, error) {
	t := hostio.Transfer{File: f.host, Write: write, Buf: p, Off: off}
	if !f.host.Acquire() {
		t.Err = fs.ErrClosed
	} else {
		defer f.host.Release()
		t.Err = f.host.Check(write, off, int64(len(p)))
		t.Run()
	}
	atEnd := t.Err != nil && errors.Is(t.Err, io.EOF)
	f.h.ledger.Counters.Count(write, int64(t.N), t.Err != nil && !atEnd, &t.Tally)
	if t.Err == nil || atEnd {
		return t.N, t.Err
	}
	return t.N, f.host.Failed(write, off+int64(t.N), t.Err)
}
