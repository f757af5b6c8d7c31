package qualify

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// measure makes one transfer, times it and verifies it.
func (r *run) measure(ctx context.Context, on target.Target, t transfer, size int64) (result Result, err error) {
	l, file, flag := t.layout(size), r.source, os.O_RDONLY
	if t.write {
		if file, err = r.newDestination(ctx, l); err != nil {
			return result, err
		}
		defer func() { err = errors.Join(err, file.Remove()) }()
		flag = os.O_RDWR
	}
	f, err := on.OpenFile(file.Name(), flag, 0)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()

	memory, err := on.AllocBuffer(l.inMemory.total)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, memory.Free()) }()
	inMemory := newPattern()
	if err := memory.Fill(ctx, nil, inMemory.Fill); err != nil {
		return result, err
	}
	if t.way == registered {
		// A refusal is allowed, as the transfer works without. The speed shows it.
		_ = memory.GPU.Register()
	}
	if file.Evict() != nil && !t.write {
		r.cached = true
	}

	elapsed, err := measure.Time(func() (err error) {
		if result.Route, err = t.move(ctx, on, f, memory.Data, l); err == nil && t.write {
			err = f.Sync()
		}
		return err
	})
	if err != nil {
		return result, err
	}
	result.Bytes = l.size * l.count
	result.BytesPerSecond = measure.RateOf(result.Bytes, elapsed)
	if t.write {
		return result, verifyFile(ctx, file.Name(), &expectation{layout: l, here: l.inFile, there: l.inMemory, own: file.Pattern, other: inMemory})
	}
	read := expectation{layout: l, here: l.inMemory, there: l.inFile, own: inMemory, other: file.Pattern}
	return result, memory.Scan(ctx, nil, read.verify)
}

// newDestination returns an empty file, as a new checkpoint is, unless the layout leaves gaps to be kept.
func (r *run) newDestination(ctx context.Context, l layout) (*measure.File, error) {
	if l.size == l.inFile.total {
		return measure.Empty(r.Dir, l.size, newPattern(), true)
	}
	return measure.Create(ctx, r.Dir, l.inFile.total, newPattern())
}

// verifyFile reads without Penstock, so that a fault in writing cannot be undone by the same fault in reading.
func verifyFile(ctx context.Context, name string, e *expectation) (err error) {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	size := e.here.total
	if info.Size() != size {
		return fmt.Errorf("the file has %d bytes and should have %d", info.Size(), size)
	}
	window := make([]byte, min(size, 8<<20))
	for off := int64(0); off < size && ctx.Err() == nil; off += int64(len(window)) {
		part := window[:min(int64(len(window)), size-off)]
		if _, err := f.ReadAt(part, off); err != nil {
			return err
		}
		if err := e.verify(part, off); err != nil {
			return err
		}
	}
	return ctx.Err()
}
