package gds

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/track"
)

// copyStepBytes is how much a started copy moves before it looks at its context again.
const copyStepBytes = 256 << 20

// CopyFrom copies p to the start of the buffer, and waits. Memory from [Handle.AllocHost] moves at the
// speed of the link; other memory goes through the driver's own staging.
func (b *Buffer) CopyFrom(p []byte) error { return b.copyNow(cuda.ToDevice, p) }

// CopyTo fills p from the start of the buffer, and waits.
func (b *Buffer) CopyTo(p []byte) error { return b.copyNow(cuda.ToHost, p) }

// StartCopyFrom is CopyFrom as a request, which the buffer's handle waits for if it is still open.
func (b *Buffer) StartCopyFrom(ctx context.Context, p []byte) *Request {
	return b.startCopy(ctx, cuda.ToDevice, p)
}

// StartCopyTo is CopyTo as a request.
func (b *Buffer) StartCopyTo(ctx context.Context, p []byte) *Request {
	return b.startCopy(ctx, cuda.ToHost, p)
}

func (b *Buffer) acquireFor(p []byte) error {
	if err := b.view().Acquire(); err != nil {
		return err
	}
	if int64(len(p)) > b.Len() {
		b.view().Release()
		return fmt.Errorf("%d bytes are more than the buffer's %d: %w", len(p), b.Len(), fs.ErrInvalid)
	}
	return nil
}

func (b *Buffer) copyNow(dir cuda.Direction, p []byte) error {
	if err := b.acquireFor(p); err != nil {
		return opError("copy", err)
	}
	v := b.view()
	defer v.Release()
	return opError("copy", v.Origin().Device.Copy(dir, v.Ptr(), p))
}

func (b *Buffer) startCopy(ctx context.Context, dir cuda.Direction, p []byte) *Request {
	v := b.view()
	spec := track.Spec{Copy: true, Extents: []track.Extent{{Len: int64(len(p))}}}
	if err := b.acquireFor(p); err != nil {
		spec.Extents[0].Refuse(err)
	} else {
		spec.Finally, spec.Successor = v.Release, v.Origin().Device.Copies
	}
	req := v.Ledger().Begin(ctx, spec)
	if req.Extents[0].Stopped() {
		req.Release(nil)
		return &Request{req}
	}
	go func() {
		defer req.Release(nil)
		for pos := 0; pos < len(p) && !req.Extents[0].Stopped(); pos += copyStepBytes {
			part := p[pos:min(pos+copyStepBytes, len(p))]
			piece := track.Piece{Pos: int64(pos), Len: int64(len(part))}
			if ctx.Err() != nil {
				req.Record(piece, 0, track.Cancelled(ctx))
			} else if err := v.Origin().Device.Copy(dir, v.Ptr()+cuda.DevicePtr(pos), part); err != nil {
				req.Record(piece, 0, err)
			} else {
				req.Record(piece, piece.Len, nil)
			}
		}
	}()
	return &Request{req}
}
