package aio

import (
	"context"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Request is a transfer that has been started.
type Request struct{ req *track.Request }

// Wait blocks until the request is done, and returns the bytes moved. A read that met the end of the
// file returns its true count and an error that matches [io.EOF]. For many ranges, it returns the sum of
// their counts and the first of their errors, preferring any other to io.EOF.
//
// It takes no context, because the buffer is not the caller's again until the request is done.
func (r *Request) Wait() (int64, error) { return r.req.Wait() }

// Done returns a channel that is closed when the request is done.
func (r *Request) Done() <-chan struct{} { return r.req.Done() }

// Results is Wait, with an outcome for each range in the order given.
func (r *Request) Results() []Result { return track.Results[Result](r.req) }

// Progress returns the bytes moved so far, in no particular order.
func (r *Request) Progress() int64 { return r.req.Progress() }

// Route says how the bytes have travelled. It is final once the request is done.
func (r *Request) Route() Route {
	tally := r.req.Tally()
	route := Route(tally.Host())
	route.Fallbacks = tally.Fallbacks()
	return route
}

// A Range is a buffer and its place in a file.
type Range struct {
	File *File
	Buf  []byte
	Off  int64
}

// A Result is the outcome of one range.
type Result struct {
	N   int64
	Err error
}

// StartReadRanges reads many ranges, of any of the handle's files, as one request. One that fails does
// not stop the others. The slice may be reused at once, but not the buffers.
func (h *Handle) StartReadRanges(ctx context.Context, ranges []Range) *Request {
	return h.start(ctx, track.Spec{}, ranges...)
}

// StartWriteRanges is [Handle.StartReadRanges] for writes, which must not overlap.
func (h *Handle) StartWriteRanges(ctx context.Context, ranges []Range) *Request {
	return h.start(ctx, track.Spec{Write: true}, ranges...)
}

func (h *Handle) start(ctx context.Context, spec track.Spec, ranges ...Range) *Request {
	spec.Extents = make([]track.Extent, len(ranges))
	b := binding{local: make([]hostio.Range, len(ranges))}
	for i, r := range ranges {
		e := &spec.Extents[i]
		e.Off, e.Len = r.Off, int64(len(r.Buf))
		b.add(i, e, r.File, r.Buf)
	}
	return h.push(ctx, spec, b)
}

func (h *Handle) push(ctx context.Context, spec track.Spec, b binding) *Request {
	req := h.ledger.Begin(ctx, spec)
	if req.Fetched {
		h.sources.Push(req, b.fetched, nil)
	}
	h.pool.Push(req, b.local)
	return &Request{req}
}
