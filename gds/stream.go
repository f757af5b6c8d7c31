package gds

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Stream runs reads and writes in order with other work on a CUDA stream.
//
// A transfer begins when the stream reaches it, and the stream goes on when it has ended. So a write
// sees the work queued before it, and a read is visible to the work queued after its Start has returned.
// A failure or a cancel lets the stream go on too: check the request before trusting later results.
// Beyond its count, the buffer of a read that failed or met the end of the file may have been overwritten:
// with zeros if it was staged.
//
// Start blocks only for back-pressure: at MaxPending reads or writes, and while the handle's streams have half
// of StagingBytes queued. A transfer that is larger than that, or that gives cuFile more than 128 ranges,
// cannot be queued ahead. Its Start waits for the stream to get there, and returns when it has ended.
//
// A transfer cannot be captured in a CUDA graph. While the stream is capturing, transfers, Sync and Ready
// fail with [fs.ErrInvalid] and leave the capture unharmed.
type Stream struct {
	sealedGuard
	h     *Handle
	raw   cuda.Stream
	owned bool

	queueing chan struct{} // held while a request is being queued, to keep its parts together
	pending  sync.WaitGroup
	cuFile   bool // registered with cuFile; under queueing
}

type sealedGuard = gpu.Sealed[gpu.StreamGuard]

func (h *Handle) wrapStream(raw cuda.Stream, owned bool) *Stream {
	return &Stream{sealedGuard: gpu.Seal(new(gpu.StreamGuard)), h: h, raw: raw, owned: owned, queueing: make(chan struct{}, 1)}
}

// NewStream makes a stream that does not synchronise with the default stream. It ends with the handle.
func (h *Handle) NewStream() (*Stream, error) {
	s := h.wrapStream(0, true)
	err := h.do("make a stream", func() (err error) {
		if s.raw, err = h.device.NewStream(); err != nil {
			return err
		}
		if err := h.streams.add(s); err != nil {
			return errors.Join(err, h.device.DestroyStream(s.raw))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// BorrowStream returns a Stream for a CUstream or cudaStream_t of the device's primary context, such as
// PyTorch's Stream.cuda_stream. Zero is the default stream. The owner must keep it until Close. A stream
// of another context is refused, but the driver cannot detect a number that is no stream at all.
func (h *Handle) BorrowStream(cuStream uintptr) (*Stream, error) {
	s := h.wrapStream(cuda.Stream(cuStream), false)
	err := h.do(fmt.Sprintf("borrow stream %#x", cuStream), func() error {
		if err := h.device.CheckStream(s.raw); err != nil {
			return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
		}
		return h.streams.add(s)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Ptr returns the CUstream, on which to launch kernels. It is valid until Close.
func (s *Stream) Ptr() uintptr { return uintptr(s.raw) }

// Device describes the stream's GPU.
func (s *Stream) Device() DeviceInfo { return s.h.Device() }

// StartRead queues the filling of dst from offset off of f, which is a file of the stream's handle.
func (s *Stream) StartRead(ctx context.Context, f *File, dst *Buffer, off int64) *Request {
	return s.start(ctx, false, asRows(Range{f, dst, off}))
}

// StartWrite queues the writing of src at offset off of f.
func (s *Stream) StartWrite(ctx context.Context, f *File, src *Buffer, off int64) *Request {
	return s.start(ctx, true, asRows(Range{f, src, off}))
}

// StartReadRanges is [Handle.StartReadRanges] as one transfer on the stream. Its ranges have no order
// among themselves.
func (s *Stream) StartReadRanges(ctx context.Context, ranges []Range) *Request {
	return s.start(ctx, false, asRows(ranges...))
}

// StartWriteRanges is [Stream.StartReadRanges] for writes, which must not overlap.
func (s *Stream) StartWriteRanges(ctx context.Context, ranges []Range) *Request {
	return s.start(ctx, true, asRows(ranges...))
}

func (s *Stream) start(ctx context.Context, write bool, ranges []RowRange) *Request {
	// The per-thread default stream is another stream on each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	req := s.h.begin(ctx, track.Spec{Write: write}, ranges)
	if err := s.queueAlone(req, ranges); err != nil {
		req.Decline(err)
		req.Release(nil)
	}
	return &Request{req}
}

// queueAlone is queue, with no other request of the stream in between.
func (s *Stream) queueAlone(req *track.Request, ranges []RowRange) error {
	if !req.Accepted() {
		req.Release(nil)
		return nil
	}
	select {
	case s.queueing <- struct{}{}:
		defer func() { <-s.queueing }()
	case <-req.Context.Done():
		return track.Cancelled(req.Context)
	}
	return s.hold(func() error { return s.queue(req, ranges) })
}

// hold runs op unless the stream is closed.
func (s *Stream) hold(op func() error) error { return gpu.Unseal(s).Hold(op) }

// Sync waits for all work on the stream. The requests' own errors are in the requests.
func (s *Stream) Sync() error {
	return opError("sync stream", s.hold(func() error { return s.h.device.SyncStream(s.raw) }))
}

// Ready reports whether all work on the stream has finished. Work in progress is not an error.
func (s *Stream) Ready() (ready bool, err error) {
	err = s.hold(func() error {
		ready, err = s.h.device.QueryStream(s.raw)
		return err
	})
	return ready, opError("query stream", err)
}

// Close waits for the stream's transfers, and destroys the stream unless it is borrowed. If it cannot
// because the stream is capturing, it changes nothing.
func (s *Stream) Close() error {
	if s.owned {
		if err := s.hold(func() error { return s.h.device.CheckNotCapturing(s.raw) }); errors.Is(err, cuda.ErrCapturing) {
			return opError("close stream", err)
		}
	}
	if !s.h.streams.remove(s) {
		return opError("close stream", gpu.ErrStreamClosed)
	}
	return opError("close stream", s.release())
}

func (s *Stream) release() (err error) {
	defer s.h.streams.closing.Done()
	gpu.Unseal(s).Close()
	s.pending.Wait()
	device := s.h.device
	// cuFile may wait for the stream, which would ruin a capture. Left alone, the registration ends with cuFile.
	if s.cuFile && !errors.Is(device.CheckNotCapturing(s.raw), cuda.ErrCapturing) {
		err = device.Run(func() error { return s.h.cuFile.Lib.DeregisterStream(s.forCuFile()) })
	}
	if s.owned {
		err = errors.Join(err, device.DestroyStream(s.raw))
	}
	return err
}

// forCuFile names the default stream by its other handle, as cuFile takes zero to mean no stream.
func (s *Stream) forCuFile() cufile.Stream { return cufile.Stream(max(s.raw, cuda.StreamLegacy)) }
