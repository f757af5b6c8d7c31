package gds

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Request is a transfer that has been started. Its methods are those of [aio.Request].
type Request struct{ req *track.Request }

// Wait blocks until the request is done, and returns the bytes moved.
func (r *Request) Wait() (int64, error) { return r.req.Wait() }

// Done returns a channel that is closed when the request is done.
func (r *Request) Done() <-chan struct{} { return r.req.Done() }

// Results is Wait, with an outcome for each range in the order given.
func (r *Request) Results() []aio.Result { return track.Results[aio.Result](r.req) }

// Progress returns the bytes moved so far, in no particular order.
func (r *Request) Progress() int64 { return r.req.Progress() }

// Route says how the bytes have travelled. It is final once the request is done.
func (r *Request) Route() Route {
	t := r.req.Tally()
	return Route{
		Direct: t.Bytes[route.GDSDirect], Compat: t.Bytes[route.CuFileCompat],
		Unverified: t.Bytes[route.CuFileUnverified], Staged: t.Bytes[route.Staged],
		IO: aio.Route(t.Host()), Fallbacks: t.Fallbacks(),
	}
}

// A Range is a buffer and its place in a file.
type Range struct {
	File *File
	Buf  *Buffer
	Off  int64
}

// StartReadRanges reads many ranges, of any of the handle's files, as one request. One that fails does
// not stop the others. Ranges that follow each other in a file are read together, and those that follow
// each other in GPU memory are copied together. The slice may be reused at once.
func (h *Handle) StartReadRanges(ctx context.Context, ranges []Range) *Request {
	return h.start(ctx, track.Spec{}, asRows(ranges...))
}

// StartWriteRanges is [Handle.StartReadRanges] for writes, which must not overlap.
func (h *Handle) StartWriteRanges(ctx context.Context, ranges []Range) *Request {
	return h.start(ctx, track.Spec{Write: true}, asRows(ranges...))
}

func (h *Handle) start(ctx context.Context, spec track.Spec, ranges []RowRange) *Request {
	req := h.begin(ctx, spec, ranges)
	h.push(req, ranges)
	return &Request{req}
}

// begin enters a request, which holds its buffers until it is done. It takes over ranges.
func (h *Handle) begin(ctx context.Context, spec track.Spec, ranges []RowRange) *track.Request {
	spec.Extents = make([]track.Extent, len(ranges))
	for i, r := range ranges {
		e := &spec.Extents[i]
		if r.File != nil && r.File.host != nil {
			e.File = &r.File.host.File
		}
		if err := h.acquire(&ranges[i]); err != nil {
			e.Refuse(err)
			ranges[i].Buf = nil
		}
		spec.SetRows(i, track.Rows(r.Rows), r.Buf.Len()+int64(len(r.Host)), r.Shared)
	}
	spec.Finally = func() {
		for _, r := range ranges {
			if r.Buf != nil {
				r.Buf.view().Release()
			}
		}
	}
	return h.ledger.Begin(ctx, spec)
}

// acquire keeps the range's GPU memory, if it has any, from being freed.
func (h *Handle) acquire(r *RowRange) error {
	switch {
	case h.ledger.Closed():
		return track.ErrHandleClosed
	case r.Host == nil:
		return r.Buf.view().AcquireOn(h.device)
	case r.Buf != nil:
		return fmt.Errorf("the range has both GPU and host memory: %w", fs.ErrInvalid)
	}
	return nil
}
