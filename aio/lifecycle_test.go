//go:build linux

package aio_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
)

// narrow has one operation in flight, so that a test knows what is held and what is queued.
// narrow moves one block at a time. A block smaller than a page would be rounded up.
var narrow = aio.Config{Engine: aio.EngineThreads, Cache: aio.CacheBuffered, BlockSize: os.Getpagesize(), QueueDepth: 1, Parallelism: 1}

func isDone(r *aio.Request) bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func TestWaitCountsAndReportsOnce(t *testing.T) {
	h := handle(t, aio.Config{})
	f := open(t, h, testkit.File(t, filler(100)))
	waitGives := func(want int, target error) {
		t.Helper()
		if n, err := h.Wait(); n != want || !errors.Is(err, target) {
			t.Fatalf("Wait gives %d, %v; want %d, %v", n, err, want, target)
		}
	}
	waitGives(0, nil)

	_, _ = f.ReadAt(make([]byte, 2*mib), 0) // blocking calls report for themselves
	collected := f.StartRead(t.Context(), make([]byte, 1), -1)
	_, err := collected.Wait()
	testkit.Fails(t, err, fs.ErrInvalid)
	fine := f.StartRead(t.Context(), make([]byte, 100), 0)
	waitGives(2, nil)
	if !isDone(fine) {
		t.Error("Wait returned before a request was done")
	}

	f.StartRead(t.Context(), make([]byte, 101), 0)
	waitGives(1, io.EOF)
	waitGives(0, nil)

	// More failures than are kept: the last, which nobody collects, must not be lost among them.
	var many []*aio.Request
	for range 3000 {
		many = append(many, f.StartRead(t.Context(), nil, -1))
	}
	for _, r := range many[:len(many)-1] {
		_, _ = r.Wait()
	}
	waitGives(3000, fs.ErrInvalid)
}

func TestCloseReportsWhatNobodyWaitedFor(t *testing.T) {
	h := handle(t, aio.Config{})
	f, err := h.Open(testkit.File(t, nil))
	check(t, err)
	f.StartWrite(t.Context(), []byte("lost"), 0)
	if f.Close() == nil || h.Close() == nil {
		t.Error("a Close was silent about a failed write")
	}
}

func TestCloseDrainsPendingWork(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		data, name := testkit.Random(1, 4*mib), testkit.File(t, nil)
		h := handle(t, cfg)
		f := open(t, h, name)
		for off := 0; off < len(data); off += 100_000 {
			f.StartWrite(t.Context(), data[off:min(off+100_000, len(data))], int64(off))
		}
		check(t, h.Close())
		testkit.FileHolds(t, name, data)

		_, readErr := f.ReadAt(make([]byte, 1), 0)
		_, startErr := f.StartRead(t.Context(), make([]byte, 1), 0).Wait()
		_, sizeErr := f.Size()
		_, allocErr := h.Alloc(1)
		for _, err := range []error{readErr, startErr, sizeErr, allocErr, f.Sync(), f.Close(), h.Close()} {
			testkit.Fails(t, err, fs.ErrClosed)
		}
	})
}

func TestCancelWaitsForTheBuffer(t *testing.T) {
	arrived, release := holdOps(t)
	defer release()
	data := testkit.Random(2, mib)
	f := open(t, handle(t, narrow), testkit.File(t, data))
	ctx, cancel := context.WithCancelCause(t.Context())
	got := filler(mib)
	running := f.StartRead(ctx, got, 0)
	<-arrived
	queued := f.StartRead(ctx, make([]byte, mib), 0)
	cancel(io.ErrNoProgress)

	_, err := queued.Wait() // it does not wait for its turn
	testkit.Fails(t, err, context.Canceled, f.Name())
	testkit.Fails(t, err, io.ErrNoProgress)
	if isDone(running) {
		t.Fatal("the request is done while the kernel has its buffer")
	}
	release()
	if n, err := running.Wait(); n != int64(narrow.BlockSize) || !errors.Is(err, context.Canceled) {
		t.Fatalf("got %d, %v", n, err)
	}
	testkit.SameBytes(t, "the buffer", got, append(data[:narrow.BlockSize], filler(mib-narrow.BlockSize)...))
}

func TestStartBlocksAtMaxPending(t *testing.T) {
	_, release := holdOps(t)
	defer release()
	cfg := narrow
	cfg.MaxPending = 2
	h := handle(t, cfg)
	f := open(t, h, testkit.File(t, filler(10)))
	f.StartRead(t.Context(), make([]byte, 1), 0)
	f.StartRead(t.Context(), make([]byte, 1), 0)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	third := f.StartRead(ctx, make([]byte, 1), 0)
	if ctx.Err() == nil || h.Stats().InFlight != 2 {
		t.Errorf("Start returned with %d in flight, before its context ended", h.Stats().InFlight)
	}
	_, err := third.Wait()
	testkit.Fails(t, err, context.DeadlineExceeded)
	release()
	check(t, h.Close())
}

func TestSmallRequestPassesALargeOne(t *testing.T) {
	var before atomic.Int64
	var passed atomic.Bool
	started := make(chan struct{})
	useScript(t, func(op engine.Op) (int, error) {
		<-started
		if len(op.Buf) == 1 {
			passed.Store(true)
		} else if !passed.Load() {
			before.Add(1)
		}
		return engine.Do(op)
	})
	f := open(t, handle(t, narrow), testkit.File(t, filler(4*mib)))
	large := f.StartRead(t.Context(), make([]byte, 4*mib), 0)
	small := f.StartRead(t.Context(), make([]byte, 1), 0)
	close(started)
	moves(t, small, 1)
	moves(t, large, 4*mib)
	if before.Load() > 2 {
		t.Errorf("%d blocks of the large request went first", before.Load())
	}
}

func TestSyncWaitsForEarlierWrites(t *testing.T) {
	h, name := handle(t, narrow), testkit.File(t, nil)
	f, data := open(t, h, name), testkit.Random(3, 2*mib)
	r := f.StartWrite(t.Context(), data, 0)
	check(t, f.Sync())
	if !isDone(r) {
		t.Error("Sync returned before the write was done")
	}
	testkit.FileHolds(t, name, data)
}
