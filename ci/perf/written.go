package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

const writtenPattern measure.Pattern = 3

// withNewFile lends use an empty file, and removes it.
func (r *rig) withNewFile(use func(f *os.File) (float64, error)) (float64, error) {
	f, err := os.CreateTemp(r.dir, "penstock-measure-*")
	if err != nil {
		return 0, err
	}
	figure, err := use(f)
	return figure, errors.Join(err, f.Close(), os.Remove(f.Name()))
}

// writing is the trial that times write as it puts size bytes of writtenPattern in a new file.
func (r *rig) writing(size int64, write func(ctx context.Context, name string) error) trial {
	return func(ctx context.Context) (float64, error) {
		return r.withNewFile(func(f *os.File) (float64, error) {
			rate, err := timed(size, func() error { return write(ctx, f.Name()) })
			if err != nil {
				return 0, err
			}
			return rate, verifyWritten(ctx, f, size)
		})
	}
}

func verifyWritten(ctx context.Context, f *os.File, size int64) error {
	shape := measure.Shape{Threads: 32, BlockBytes: 2 << 20}
	buffers := sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 2*shape.BlockBytes)) }}
	return inParallel(ctx, shape, size, func(off, n int64) error {
		buffer := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(buffer)
		got, want := buffer.Bytes()[:n], buffer.Bytes()[n:2*n]
		if _, err := f.ReadAt(got, off); err != nil {
			return err
		}
		if writtenPattern.Fill(want, off); !bytes.Equal(got, want) {
			return fmt.Errorf("wrong data in the %d bytes written at %d", n, off)
		}
		return nil
	})
}
