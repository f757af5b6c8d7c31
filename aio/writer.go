package aio

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	writerBufferBytes = 8 << 20
	writerBuffers     = 6
)

// A Writer is an [io.Writer] that replaces a file atomically and durably, at the speed of the disk.
// Write copies into one of a few buffers while the others are being written, so any encoder can feed it.
//
// The file keeps its old content until Commit. After a kill, a power cut or a full disk at any point,
// it has the whole old content or the whole new one. A Writer is for one goroutine at a time.
type Writer struct {
	ctx     context.Context
	name    string
	draft   *commit.Draft // nil after Commit or Abort
	file    *File
	buffers [writerBuffers]writerBuffer
	filling int
	off     int64 // of the buffer that is being filled
	err     error
}

type writerBuffer struct {
	data    []byte
	writing *Request
}

// NewWriter starts a new content for the named file, in a hidden file beside it. End it with Commit or
// Abort. When ctx ends, Write and Commit fail. On a mount that lacks rename or writes out of order, the error matches [errors.ErrUnsupported].
func (h *Handle) NewWriter(ctx context.Context, name string) (*Writer, error) {
	if ctx == nil {
		return nil, h.ledger.PathError("create", name, nilctx.Err)
	}
	draft, err := commit.FS{}.Begin(name)
	if err != nil {
		return nil, h.ledger.PathError("create", name, err)
	}
	dir, _ := filepath.Split(draft.File.Name())
	if err := commit.Probe(dir); err != nil {
		return nil, errors.Join(h.ledger.PathError("create", name, err), draft.Abort())
	}
	file, err := h.register(h.system.AdoptAs(h.ledger, draft.File, name, h.cfg.Cache))
	if err != nil {
		return nil, errors.Join(err, draft.Abort())
	}
	return &Writer{ctx: ctx, name: name, draft: draft, file: file}, nil
}

// Write implements [io.Writer]. A failure may surface in a later Write, and always does in Commit.
func (w *Writer) Write(p []byte) (n int, err error) {
	w.checkContext()
	for w.err == nil && n < len(p) {
		b := &w.buffers[w.filling]
		switch rest := p[n:]; {
		case b.writing != nil:
			w.collect(b)
		case len(b.data) == 0 && len(rest) >= writerBuffers*writerBufferBytes:
			// This much keeps the disk busy by itself, and the workers copy it in parallel if they must.
			whole := rest[:len(rest)&^(writerBufferBytes-1)]
			if _, w.err = w.start(whole).Wait(); w.err == nil {
				n += len(whole)
			}
		default:
			n += b.fill(rest)
			if len(b.data) == writerBufferBytes {
				b.writing = w.start(b.data)
				w.filling = (w.filling + 1) % writerBuffers
			}
		}
	}
	return n, w.err
}

// checkContext is needed because most calls only fill a buffer, and start no request that would fail.
func (w *Writer) checkContext() {
	if w.err == nil && w.ctx.Err() != nil {
		w.err = w.file.h.ledger.PathError("write", w.name, track.Cancelled(w.ctx))
	}
}

// fill starts small, so that a small file costs little memory.
func (b *writerBuffer) fill(p []byte) int {
	n := min(len(p), writerBufferBytes-len(b.data))
	if need := len(b.data) + n; need > cap(b.data) {
		size := writerBufferBytes
		if need <= hostmem.MaxAlign {
			size = hostmem.MaxAlign
		}
		b.data = append(hostmem.Aligned(size)[:0], b.data...)
	}
	b.data = append(b.data, p[:n]...)
	return n
}

func (w *Writer) start(p []byte) *Request {
	off := w.off
	w.off += int64(len(p))
	if len(p) >= writerBufferBytes {
		// The kernel overlaps only writes that do not extend the file. If this fails, so will they.
		_ = w.file.host.Do("reserve", func() error { w.file.host.Reserve(off, int64(len(p))); return nil })
	}
	return w.file.StartWrite(w.ctx, p, off)
}

func (w *Writer) collect(b *writerBuffer) {
	if _, err := b.writing.Wait(); w.err == nil {
		w.err = err
	}
	b.data, b.writing = b.data[:0], nil
}

// Commit writes what is left, syncs it, renames it into place and syncs the folder. A symbolic link of
// that name is replaced, not followed. On failure the file has its old content, unless only the last
// step failed: then it has the new one, which may not be durable.
func (w *Writer) Commit() error {
	if w.draft == nil {
		return w.err
	}
	w.checkContext()
	if b := &w.buffers[w.filling]; w.err == nil && b.writing == nil {
		b.writing = w.start(b.data)
	}
	draft, err := w.end()
	if err != nil {
		return errors.Join(err, draft.Abort())
	}
	if err := draft.Commit(); err != nil {
		return w.file.h.ledger.PathError("commit", w.name, err)
	}
	return nil
}

// Abort drops what was written. After Commit it does nothing, so it can be deferred.
func (w *Writer) Abort() error {
	if w.draft == nil {
		return nil
	}
	draft, _ := w.end() // whatever failed is being thrown away
	return draft.Abort()
}

// end waits for the writes and closes the writer. It returns the draft and the first failure.
func (w *Writer) end() (*commit.Draft, error) {
	for i := range w.buffers {
		if b := &w.buffers[(w.filling+1+i)%writerBuffers]; b.writing != nil {
			w.collect(b)
		}
	}
	draft, err := w.draft, w.err
	if closed := w.file.Close(); err == nil {
		err = closed
	}
	w.draft, w.buffers = nil, [writerBuffers]writerBuffer{}
	w.err = w.file.h.ledger.PathError("write", w.name, fs.ErrClosed)
	return draft, err
}
