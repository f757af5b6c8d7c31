//go:build linux

package gds

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

func newStream(t *testing.T, h *Handle) *Stream {
	t.Helper()
	s, err := h.NewStream()
	check(t, err)
	return s
}

// stall stands for a long kernel: it holds the stream until release is called.
func stall(t *testing.T, s *Stream) (release func()) {
	t.Helper()
	gate, err := cuda.NewGate(true)
	check(t, err)
	check(t, s.h.device.QueueGate(s.raw, gate))
	t.Cleanup(gate.Free)
	return gate.Open
}

// paint stands for a kernel that writes b.
func paint(t *testing.T, s *Stream, b *Buffer, value byte) {
	t.Helper()
	check(t, cudadouble.Fill(s.h.device, cuda.DevicePtr(b.Ptr()), value, b.Len(), s.raw))
}

func repeat(value byte, n int) []byte { return bytes.Repeat([]byte{value}, n) }

func TestStreamTransfersAreExact(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, path Path) {
		cfg := small(mode)
		cfg.StagingBytes = 2 * mib // so that the larger shapes meet back-pressure
		h := handle(t, cfg)
		s, data := newStream(t, h), testkit.Random(1, 4*mib)
		src := upload(t, h, data)
		for _, shape := range shapes {
			off, n, at := shape[0], shape[1], shape[2]
			inFile, inGPU := filler(4*mib), filler(at+n+100)
			name, dst := testkit.File(t, inFile), upload(t, h, inGPU)
			testkit.Evict(t, name)
			f := open(t, h, name)
			wrote := s.StartWrite(t.Context(), f, slice(t, src, at, n), int64(off))
			read := s.StartRead(t.Context(), f, slice(t, dst, at, n), int64(off))
			moves(t, read, n)
			if r := moves(t, wrote, n); n > mib && r.Path() != path {
				t.Errorf("%v went %s", shape, r)
			}
			copy(inFile[off:], data[at:at+n])
			copy(inGPU[at:], data[at:at+n])
			testkit.FileHolds(t, name, inFile)
			holds(t, dst, inGPU)
		}
	})
}

func TestStreamOrder(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		for _, kind := range []string{"own", "borrowed", "default"} {
			h := handle(t, Config{Mode: mode})
			s, err := h.NewStream()
			check(t, err)
			if kind != "own" {
				s, err = h.BorrowStream(map[string]uintptr{"borrowed": s.Ptr()}[kind])
				check(t, err)
			}
			streamOrder(t, h, s)
			check(t, s.Close())
			check(t, h.Close())
		}
	})
}

func streamOrder(t *testing.T, h *Handle, s *Stream) {
	const size = 5*mib + 3
	data := testkit.Random(2, size)
	source, saved := testkit.File(t, data), testkit.File(t, nil)
	testkit.Evict(t, source)
	from, to, b := open(t, h, source), open(t, h, saved), upload(t, h, filler(size))
	seen, err := h.AllocHost(size)
	check(t, err)
	// cuFile sets itself up in its first transfer on a stream, and waits for the device to do so.
	moves(t, s.StartWrite(t.Context(), to, b, 0), size)
	moves(t, s.StartRead(t.Context(), from, b, 0), size)

	release := stall(t, s)
	paint(t, s, b, 1)
	wrote := s.StartWrite(t.Context(), to, b, 0) // sees the 1s, and not the 2s
	paint(t, s, b, 2)
	read := s.StartRead(t.Context(), from, b, 0) // comes after the 2s, and before the copy
	out := cuda.Copy{Device: cuda.DevicePtr(b.Ptr()), Host: address(seen.Bytes()), Len: size}
	check(t, h.device.Enqueue(cuda.ToHost, []cuda.Copy{out}, s.raw, 0))

	if ready, err := s.Ready(); ready || err != nil || wrote.Progress()+read.Progress() != 0 {
		t.Errorf("a held stream is ready: %t, %v, after %d and %d bytes", ready, err, wrote.Progress(), read.Progress())
	}
	testkit.Fails(t, b.Free(), syscall.EBUSY)
	release()
	check(t, s.Sync())
	testkit.SameBytes(t, "what later work saw", seen.Bytes(), data)
	testkit.FileHolds(t, saved, repeat(1, size))
	moves(t, wrote, size)
	moves(t, read, size)
	if ready, err := s.Ready(); !ready || err != nil {
		t.Errorf("an idle stream is ready: %t, %v", ready, err)
	}
	check(t, seen.Free())
}

func TestStreamReadStopsAtTheEndOfTheFile(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h, data := handle(t, Config{Mode: mode}), testkit.Random(3, mib+5)
		s, name, b := newStream(t, h), testkit.File(t, data), upload(t, h, filler(9*mib))
		// Whatever passed through the staging before must not reach the buffer.
		moves(t, s.StartWrite(t.Context(), open(t, h, testkit.File(t, nil)), upload(t, h, repeat(7, 9*mib)), 0), 9*mib)
		testkit.Evict(t, name)
		n, err := s.StartRead(t.Context(), open(t, h, name), b, 0).Wait()
		testkit.Fails(t, err, io.EOF)
		got := make([]byte, b.Len())
		check(t, b.CopyTo(got))
		testkit.SameBytes(t, "the read", got[:n], data)
		for i, v := range got[n:] {
			if v != 0 && v != 0xA5 && mode == ModeStaged {
				t.Fatalf("byte %d past the end is %#x", i, v)
			}
		}
	})
}

func TestCancelReleasesTheStream(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged, StagingBytes: mib})
	s, name := newStream(t, h), testkit.File(t, filler(8*mib))
	f, b := open(t, h, name), upload(t, h, repeat(9, 8*mib))
	for _, start := range []func(context.Context, *File, *Buffer, int64) *Request{s.StartWrite, s.StartRead} {
		release := stall(t, s)
		ctx, cancel := context.WithCancel(t.Context())
		started := make(chan *Request)
		go func() { started <- start(ctx, f, b, 0) }() // it blocks, as the staging fills up
		for h.Stats().InFlight == 0 {
			yield()
		}
		cancel()
		r := <-started
		release()
		_, err := r.Wait()
		testkit.Fails(t, err, context.Canceled)
		check(t, s.Sync())
	}
	testkit.FileHolds(t, name, filler(8*mib))
}

func TestLateStreamResultFailsTheRequest(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	name, data := coldFile(t, 4)
	h := handle(t, Config{Mode: ModeDirect})
	s, f, b := newStream(t, h), open(t, h, name), upload(t, h, data)

	cufiledouble.FailNextStreamOp(cufile.CodeInternalError)
	_, err := s.StartRead(t.Context(), f, b, 0).Wait()
	testkit.Fails(t, err, cufile.CodeInternalError, name)
	cufiledouble.ShortenNextStreamOp(8192)
	_, err = s.StartRead(t.Context(), f, b, 0).Wait()
	testkit.Fails(t, err, io.ErrUnexpectedEOF, "offset 8192")
	cufiledouble.ShortenNextStreamOp(8192)
	_, err = s.StartWrite(t.Context(), f, b, 0).Wait()
	testkit.Fails(t, err, io.ErrShortWrite)
	testkit.Fails(t, f.Sync(), io.ErrShortWrite)

	auto := handle(t, Config{})
	cufiledouble.FailNth("cuFileReadAsync", 1, cufile.CodeInternalError)
	testkit.Evict(t, name)
	b = upload(t, auto, filler(len(data)))
	fellBack(t, moves(t, newStream(t, auto).StartRead(t.Context(), open(t, auto, name), b, 0), len(data)), ReasonCuFileFailed)
	holds(t, b, data)
}

func TestDeviceErrorEndsStreamRequests(t *testing.T) {
	needDouble(t)
	h := handle(t, Config{Mode: ModeStaged})
	s, f, b := newStream(t, h), open(t, h, testkit.File(t, filler(mib))), upload(t, h, repeat(3, mib))
	release := stall(t, s)
	requests := []*Request{s.StartRead(t.Context(), f, b, 0), s.StartWrite(t.Context(), f, b, 0)}
	const illegalAddress cuda.Result = 700
	cudadouble.SetDeviceError(0, illegalAddress)
	defer cudadouble.SetDeviceError(0, cuda.Success)
	release()
	for _, r := range requests {
		_, err := r.Wait()
		testkit.Fails(t, err, illegalAddress)
	}
	testkit.FileHolds(t, f.Name(), filler(mib))
}

// With one connection all streams share a queue, and Free waits for that queue while it blocks other calls.
func TestStreamsDoNotDeadlock(t *testing.T) {
	if needGPU(t); !inChild(t, "CUDA_DEVICE_MAX_CONNECTIONS=1") {
		return
	}
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		cfg := small(mode)
		cfg.StagingBytes = 2 * mib
		h := handle(t, cfg)
		f := open(t, h, testkit.File(t, nil))
		var transfers, freer sync.WaitGroup
		// The first is queued between gates, and the second is too large for that.
		for i, size := range []int{mib/2 + 777, mib + 777, mib + 777} {
			data := testkit.Random(uint64(i), size)
			s, src, dst, off := newStream(t, h), upload(t, h, data), upload(t, h, filler(size)), int64(i*(mib+777))
			defer func() { holds(t, dst, data) }()
			transfers.Go(func() {
				for range 8 {
					var wrote, read error
					if i == 2 { // plain requests, beside two streams
						_, wrote = f.WriteAt(src, off)
						_, read = f.ReadAt(dst, off)
					} else {
						w := s.StartWrite(t.Context(), f, src, off)
						_, read = s.StartRead(t.Context(), f, dst, off).Wait()
						_, wrote = w.Wait()
					}
					if wrote != nil || read != nil {
						t.Error(wrote, read)
					}
				}
			})
		}
		ctx, stop := context.WithCancel(t.Context())
		freer.Go(func() {
			for ; ctx.Err() == nil; yield() {
				if b, err := h.Alloc(4 * mib); errors.Join(err, b.Free()) != nil {
					t.Error("Alloc and Free failed:", err)
				}
			}
		})
		transfers.Wait()
		stop()
		freer.Wait()
	})
}

func TestClosedStream(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged})
	s, left, f, b := newStream(t, h), newStream(t, h), open(t, h, testkit.File(t, filler(10))), upload(t, h, filler(10))
	pending := s.StartRead(t.Context(), f, b, 0)
	check(t, s.Close())
	moves(t, pending, 10)
	_, startErr := s.StartRead(t.Context(), f, b, 0).Wait()
	_, readyErr := s.Ready()
	check(t, h.Close())
	_, newErr := h.NewStream()
	for _, err := range []error{startErr, readyErr, s.Sync(), s.Close(), left.Sync(), left.Close(), newErr} {
		testkit.Fails(t, err, fs.ErrClosed)
	}
}
