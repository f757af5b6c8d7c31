package remote

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/remote/internal/store"
)

// A fillingSource is an object whose bytes go to a fill too.
type fillingSource struct {
	*store.Object
	fill *fill
	// streaming is the context of the last range, if there was one. Close has none of its own.
	streaming atomic.Pointer[context.Context]
}

// paddingBytes is the most that a load of every tensor may leave unread of a file.
const paddingBytes = 1 << 20

func (s *fillingSource) ReadAt(ctx context.Context, p []byte, off int64) error {
	if err := s.Object.ReadAt(ctx, p, off); err != nil {
		return err
	}
	if err := s.fill.write(p, off); err != nil {
		return err
	}
	return s.fill.finish() // an index is checked before it is believed
}

func (s *fillingSource) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	s.streaming.Store(&ctx)
	body, err := s.Object.ReadRange(ctx, off, n)
	if err != nil {
		return nil, err
	}
	return &fillingReader{body, s.fill, off}, nil
}

// Close is where a load learns of a wrong hash.
func (s *fillingSource) Close() error {
	gaps, missing := s.fill.missing()
	if ctx := s.streaming.Load(); ctx != nil && (*ctx).Err() == nil && missing <= min(paddingBytes, s.Size()/16) {
		return s.complete(*ctx, gaps)
	}
	return s.fill.finish()
}

// complete fetches the gaps, and puts the blob in the cache.
func (s *fillingSource) complete(ctx context.Context, gaps []stretch) error {
	const connections, stepBytes = 16, 32 << 20
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connections)
	for _, gap := range gaps {
		for off := gap.start; off < gap.end; off += stepBytes {
			group.Go(func() error { return s.pass(ctx, off, min(stepBytes, gap.end-off)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.fill.finish()
}

// pass reads n bytes for the fill alone.
func (s *fillingSource) pass(ctx context.Context, off, n int64) error {
	body, err := s.ReadRange(ctx, off, n)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, body)
	return errors.Join(err, body.Close())
}

type fillingReader struct {
	io.ReadCloser
	fill *fill
	off  int64
}

func (r *fillingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err := r.fill.write(p[:n], r.off); err != nil {
		return 0, err
	}
	r.off += int64(n)
	return n, err
}
