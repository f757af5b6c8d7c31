package download

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/internal/core/digest"
)

const (
	// An object store gives a connection about 90 MB/s, so this many keep up with a fast disk.
	connections = 32
	// Short ranges keep the writes just ahead of the hash, which then reads from the page cache.
	rangeBytes = 16 << 20
	// FilesAtOnce is how many files should be downloaded together. The hash of each takes one core.
	FilesAtOnce = 8
)

var buffers = sync.Pool{New: func() any { return new([512 << 10]byte) }}

// A Fetcher shares its connections among downloads.
type Fetcher struct {
	slots *semaphore.Weighted
	// onBytes is told of bytes that a draft has gained or lost, and whether they came from the source just now.
	onBytes func(n int64, fetched bool)
}

// NewFetcher calls onBytes, which may be nil, from any goroutine.
func NewFetcher(onBytes func(n int64, fetched bool)) *Fetcher {
	if onBytes == nil {
		onBytes = func(int64, bool) {}
	}
	return &Fetcher{semaphore.NewWeighted(connections), onBytes}
}

// Download returns a draft in dir that is whole and verified. After a failure, what has arrived is kept for the next try.
func (f *Fetcher) Download(ctx context.Context, dir string, source Source) (*Draft, error) {
	for first := true; ; first = false {
		d, err := Begin(dir, source)
		if err != nil {
			return nil, err
		}
		f.onBytes(source.Size-d.Missing(), false)
		if err = f.Complete(ctx, d); err == nil {
			return d, nil
		}
		d.Suspend()
		if !first || !d.resumed || !errors.Is(err, digest.ErrMismatch) {
			return nil, err
		}
		RemoveDrafts(dir, source) // the damage may be in what was resumed
		f.onBytes(-source.Size, false)
	}
}

// Complete fetches what a draft lacks, and verifies it.
func (f *Fetcher) Complete(ctx context.Context, d *Draft) error {
	d.mu.Lock()
	gaps := d.written.gaps(stretch{0, d.source.Size})
	d.mu.Unlock()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, gap := range gaps {
		for off := gap.Start; off < gap.End && f.slots.Acquire(groupCtx, 1) == nil; off += rangeBytes {
			group.Go(func() error {
				defer f.slots.Release(1)
				return f.fetchRange(groupCtx, d, off, min(rangeBytes, gap.End-off))
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return d.Verify(ctx)
}

func (f *Fetcher) fetchRange(ctx context.Context, d *Draft, off, n int64) (err error) {
	body, err := d.source.Read(ctx, off, n)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, body.Close()) }()
	buf := buffers.Get().(*[512 << 10]byte)
	defer buffers.Put(buf)
	for end := off + n; off < end; {
		// A write ends at a multiple of the buffer's size, so that it dirties whole pages.
		part := buf[:min(end-off, int64(len(buf))-off%int64(len(buf)))]
		if _, err := io.ReadFull(body, part); err != nil {
			return err
		}
		if err := d.Write(part, off); err != nil {
			return err
		}
		off += int64(len(part))
		f.onBytes(int64(len(part)), true)
	}
	return nil
}
