package measure

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A Shape is a way to divide work: each thread takes the next block until none is left.
type Shape struct {
	Threads    int
	BlockBytes int64
}

func (s Shape) String() string {
	return fmt.Sprintf("%d threads x %d KiB", s.Threads, s.BlockBytes>>10)
}

func (s Shape) bufferBytes() int64 { return int64(s.Threads) * s.BlockBytes }

// each calls do for every block between start and end. A thread passes the same part of scratch every time.
func (s Shape) each(ctx context.Context, scratch []byte, start, end int64, do func(buf []byte, off int64) error) error {
	var next atomic.Int64
	next.Store(start)
	group, ctx := errgroup.WithContext(ctx)
	for thread := range int64(s.Threads) {
		buf := scratch[thread*s.BlockBytes:]
		group.Go(func() error {
			for ctx.Err() == nil {
				off := next.Add(s.BlockBytes) - s.BlockBytes
				if off >= end {
					return nil
				}
				if err := do(buf[:min(s.BlockBytes, end-off)], off); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
