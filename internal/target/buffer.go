package target

import (
	"context"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// partBytes bounds the host memory that a scan of GPU memory takes, and how long a cancel waits.
const partBytes = 8 << 20

// A Buffer is memory from the Alloc of a target's handle, which on the host locks it if it can.
type Buffer struct {
	Data
	locked *aio.Buffer
}

// AllocBuffer is the Alloc of the handle.
func (t Target) AllocBuffer(n int64) (Buffer, error) {
	if t.GPU != nil {
		d, err := t.Alloc(n)
		return Buffer{Data: d}, err
	}
	b, err := t.Host.Alloc(int(n))
	if err != nil {
		return Buffer{}, err
	}
	return Buffer{Data{Host: b.Bytes()}, b}, nil
}

// Free does nothing for the zero Buffer.
func (b Buffer) Free() error {
	if b.locked != nil {
		return b.locked.Free()
	}
	return b.Data.Free()
}

// Scan shows visit the contents of d in order, a part at a time. GPU memory passes through window, which
// sets the length of the parts, or through new memory if that is nil.
func (d Data) Scan(ctx context.Context, window []byte, visit func(part []byte, off int64) error) error {
	return d.eachPart(ctx, window, func(gpu *gds.Buffer, part []byte, off int64) error {
		if gpu != nil {
			if err := gpu.CopyTo(part); err != nil {
				return err
			}
		}
		return visit(part, off)
	})
}

// Fill is [Data.Scan] the other way: fill sets each part.
func (d Data) Fill(ctx context.Context, window []byte, fill func(part []byte, off int64)) error {
	return d.eachPart(ctx, window, func(gpu *gds.Buffer, part []byte, off int64) error {
		fill(part, off)
		if gpu == nil {
			return nil
		}
		return gpu.CopyFrom(part)
	})
}

func (d Data) eachPart(ctx context.Context, window []byte, do func(gpu *gds.Buffer, part []byte, off int64) error) error {
	step := int64(partBytes)
	if len(window) > 0 {
		step = int64(len(window))
	} else if d.GPU != nil {
		window = make([]byte, min(step, d.Len()))
	}
	for off := int64(0); off < d.Len() && ctx.Err() == nil; off += step {
		part, err := d.Slice(off, min(step, d.Len()-off))
		if err != nil {
			return err
		}
		if part.GPU != nil {
			part.Host = window[:part.Len()]
		}
		if err := do(part.GPU, part.Host, off); err != nil {
			return err
		}
	}
	return ctx.Err()
}
