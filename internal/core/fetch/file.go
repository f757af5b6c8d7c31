// Package fetch reads from sources, which are files whose bytes come from the caller's code and usually from a
// server. It has goroutines of its own, as a fetch can take a thousand times as long as a local read.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/penstock-go/penstock/internal/core/track"
)

// A Source is an aio.Source.
type Source interface {
	ReadAt(ctx context.Context, p []byte, off int64) error
	Size() int64
	Close() error
}

// A streamer is the rest of an aio.StreamingSource.
type streamer interface {
	ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error)
}

// A File is a source of one handle.
type File struct {
	tracked  *track.File
	size     int64
	source   Source
	streamer streamer // nil if the source is none

	// Under the pool's lock.
	small, large []*job // oldest first
	smallsTurn   bool
	queuedBytes  int64
	running      int
}

// Open makes tracked stand for src in the ledger, which closes src in the end. So does a failure.
func Open(l *track.Ledger, tracked *track.File, name string, src Source) (*File, error) {
	if src == nil {
		return nil, l.PathError("open", name, fmt.Errorf("the source is nil: %w", fs.ErrInvalid))
	}
	f := &File{tracked: tracked, size: src.Size(), source: src}
	if f.size < 0 {
		err := fmt.Errorf("the source has the size %d: %w", f.size, fs.ErrInvalid)
		return nil, errors.Join(l.PathError("open", name, err), src.Close())
	}
	f.streamer, _ = src.(streamer)
	tracked.Name, tracked.Readable, tracked.Align, tracked.Fetched = name, true, 1, true
	if err := l.Register(tracked, src.Close); err != nil {
		return nil, err
	}
	return f, nil
}

// Size returns the source's length, unless the file is closed.
func (f *File) Size() (int64, error) {
	if err := f.tracked.Do("stat", func() error { return nil }); err != nil {
		return 0, err
	}
	return f.size, nil
}

// Sync has nothing to flush.
func (f *File) Sync() error { return f.tracked.Sync(func() error { return nil }) }

// A span reads parts of a file from front to back, in one call of the source if that streams.
type span struct {
	ctx  context.Context
	file *File
	end  int64
	body io.ReadCloser // nil before the first read, and after a failure
	at   int64         // of the body's next byte
}

// begin waits until the bytes from off on can be read, so that no memory need be held meanwhile.
func (s *span) begin(off int64) error {
	if s.file.streamer == nil {
		return nil
	}
	if s.body == nil {
		body, err := s.file.streamer.ReadRange(s.ctx, off, s.end-off)
		if err != nil {
			return s.failed(err)
		}
		s.body, s.at = body, off
	}
	if off > s.at {
		if _, err := io.CopyN(io.Discard, s.body, off-s.at); err != nil {
			return s.failed(err)
		}
	}
	s.at = off
	return nil
}

// read fills p from the offset that begin was given.
func (s *span) read(p []byte, off int64) (err error) {
	if s.body == nil {
		err = s.file.source.ReadAt(s.ctx, p, off)
	} else {
		_, err = io.ReadFull(s.body, p)
		s.at += int64(len(p))
	}
	if err != nil {
		return s.failed(err)
	}
	return nil
}

func (s *span) failed(err error) error {
	s.close()
	switch {
	case s.ctx.Err() != nil:
		return track.Cancelled(s.ctx)
	case errors.Is(err, io.EOF): // which callers take for the true end, and let pass
		return fmt.Errorf("the source ended before its size of %d bytes (%s): %w", s.file.size, err.Error(), io.ErrUnexpectedEOF)
	}
	return err
}

func (s *span) close() {
	if s.body != nil {
		_ = s.body.Close() // the reads have reported all that matters
		s.body = nil
	}
}
