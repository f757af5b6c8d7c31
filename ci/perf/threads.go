package main

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

// inParallel calls do for each block of size bytes.
func inParallel(ctx context.Context, shape measure.Shape, size int64, do func(off, n int64) error) error {
	var next atomic.Int64
	threads, ctx := errgroup.WithContext(ctx)
	for range shape.Threads {
		threads.Go(func() error {
			for ctx.Err() == nil {
				off := next.Add(shape.BlockBytes) - shape.BlockBytes
				if off >= size {
					return nil
				}
				if err := do(off, min(shape.BlockBytes, size-off)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return threads.Wait()
}

// fastest returns the best of the shapes that work, or the last error if none does.
func fastest[Shape any](shapes []Shape, try func(Shape) (float64, error)) (best Shape, err error) {
	var record float64
	for _, shape := range shapes {
		var rate float64
		if rate, err = try(shape); err == nil && rate > record {
			best, record = shape, rate
		}
	}
	if record > 0 {
		return best, nil
	}
	return best, err
}
