package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// sourceOf returns the bytes of a file of an fs.FS. Closing the source closes the file.
func sourceOf(file fs.File, size int64) (aio.Source, error) {
	switch f := file.(type) {
	case interface{ Source() aio.Source }:
		return f.Source(), nil
	case io.ReaderAt:
		return readerSource{f, file, size}, nil
	}
	return nil, fmt.Errorf("the file system's files (%T) have no ReadAt method. Unpack the model first: %w", file, errors.ErrUnsupported)
}

type readerSource struct {
	reader io.ReaderAt
	io.Closer
	size int64
}

func (s readerSource) Size() int64 { return s.size }

func (s readerSource) ReadAt(_ context.Context, p []byte, off int64) error {
	n, err := s.reader.ReadAt(p, off)
	switch {
	case n == len(p): // perhaps with io.EOF
		return nil
	case err == nil:
		return io.ErrNoProgress
	}
	return err
}

const maxHeaderStepBytes = 8 << 20

// A headSource reads a header ahead of its parser, which would otherwise wait for a server at each small step.
type headSource struct {
	aio.Source
	ctx       context.Context
	headerEnd int64 // 0 if unknown
	ahead     []byte
	aheadOff  int64
}

func (s *headSource) readAt(p []byte, off int64) (n int, err error) {
	for n < len(p) {
		at := off + int64(n)
		if at >= s.Size() {
			return n, io.EOF
		}
		if at < s.aheadOff || at >= s.aheadOff+int64(len(s.ahead)) {
			if err := s.fetch(at, int64(len(p)-n)); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], s.ahead[at-s.aheadOff:])
	}
	return n, nil
}

// fetch gets some of the want bytes at off, or more. A header of unknown length is taken to go on for half as far again.
func (s *headSource) fetch(off, want int64) error {
	if s.ctx.Err() != nil {
		return track.Cancelled(s.ctx)
	}
	likely := off / 2
	if s.headerEnd > 0 {
		likely = s.headerEnd - off
	}
	ahead := make([]byte, min(max(want, likely), maxHeaderStepBytes, s.Size()-off))
	err := s.ReadAt(s.ctx, ahead, off)
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the file shrank while it was being read: %w", io.ErrUnexpectedEOF)
	case err != nil:
		return err
	}
	s.ahead, s.aheadOff = ahead, off
	return nil
}
