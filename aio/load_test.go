//go:build linux

package aio_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/testkit"
)

// scaled is n, or a tenth of it where each step is slow.
func scaled(n int) int {
	if testing.Short() || testkit.Sanitized {
		return n / 10
	}
	return n
}

func TestThousandsOfSavesLeaveNothing(t *testing.T) {
	if testkit.NeedDirectIO(t); !testkit.Confined(t) {
		return
	}
	const limit = 64 * kib
	name, data := testkit.File(t, nil), testkit.Random(1, 2*limit)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	testkit.Limit(t, unix.RLIMIT_FSIZE, limit)
	held, threads := testkit.Held(t), testkit.Status(t, "Threads")
	for round := range scaled(40) {
		h := handle(t, aio.Config{Engine: []aio.Engine{aio.EngineAuto, aio.EngineThreads}[round%2], BlockSize: 16 * kib, Parallelism: 4})
		for i := range 50 {
			b, err := h.Alloc(len(data))
			check(t, err)
			copy(b.Bytes(), data[i:])
			f, ctx, n, want := open(t, h, name), t.Context(), 20*kib+i, error(nil)
			switch i % 8 {
			case 1:
				n, want = len(data), syscall.EFBIG
			case 2:
				ctx, want = cancelled, context.Canceled
			case 3:
				_, err = h.Create(filepath.Join(name, "below a file"))
				testkit.Fails(t, err, syscall.ENOTDIR)
			}
			if _, err = f.StartWrite(ctx, b.Bytes()[:n], 0).Wait(); !errors.Is(err, want) {
				t.Fatalf("save %d gave %v, want %v", i, err, want)
			}
			if check(t, b.Free()); i%10 != 0 { // the rest are left to the handle
				check(t, f.Close())
			}
		}
		check(t, h.Close())
	}
	testkit.HoldsNoMore(t, held)
	// Go keeps its idle threads, so there may be as many as were ever busy at once.
	if now := testkit.Status(t, "Threads"); now > threads+32+runtime.GOMAXPROCS(0) {
		t.Errorf("%d threads have become %d", threads, now)
	}
}

func TestFloodOfRequestsIsBounded(t *testing.T) {
	if testkit.NeedDirectIO(t); !testkit.Confined(t) {
		return
	}
	const size = 64
	count := scaled(100_000)
	data := testkit.Random(2, count*size)
	h := handle(t, aio.Config{Cache: aio.CacheDirect}) // so that each one blocks in the kernel
	f, got := open(t, h, testkit.File(t, data)), make([]byte, len(data))
	threads, peakKiB := testkit.Status(t, "Threads"), testkit.Status(t, "VmHWM")

	for i := range count {
		f.StartRead(t.Context(), got[i*size:][:size], int64(i*size))
		if i%1000 == 0 && h.Stats().InFlight > int64(h.Config().MaxPending) {
			t.Fatalf("%d requests are pending", h.Stats().InFlight)
		}
	}
	if n, err := h.Wait(); n != count || err != nil {
		t.Fatalf("Wait gives %d, %v", n, err)
	}
	testkit.SameBytes(t, "the started reads", got, data)
	grewKiB := testkit.Status(t, "VmHWM") - peakKiB
	if t.Logf("the peak of memory grew by %d KiB", grewKiB); grewKiB > 128<<10 && !testkit.Sanitized {
		t.Error("that is too much")
	}

	clear(got)
	var callers sync.WaitGroup
	start := make(chan struct{})
	for i := range count {
		callers.Go(func() {
			<-start
			if _, err := f.ReadAt(got[i*size:][:size], int64(i*size)); err != nil {
				t.Error(err)
			}
		})
	}
	peakKiB = testkit.Status(t, "VmHWM")
	close(start)
	callers.Wait()
	testkit.SameBytes(t, "the blocking reads", got, data)
	// A caller that waits has its stack and its request, but no buffer and no thread.
	grewKiB, grew := testkit.Status(t, "VmHWM")-peakKiB, testkit.Status(t, "Threads")-threads
	if t.Logf("%d callers took %d KiB and %d threads", count, grewKiB, grew); grew > 256+runtime.GOMAXPROCS(0) || grewKiB > 128<<10+8*count && !testkit.Sanitized {
		t.Error("that is too much")
	}
}

// A request is the only reference to the buffer of a write, and freed memory is soon used again.
func TestBuffersSurviveTheCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	const size, count = 100*kib + 1, 24
	data := testkit.Random(3, size*count)
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h, name := handle(t, cfg), testkit.File(t, nil)
		f := open(t, h, name)
		for i := range count {
			f.StartWrite(t.Context(), bytes.Clone(data[i*size:][:size]), int64(i*size))
			runtime.KeepAlive(filler(size))
		}
		check(t, f.Sync())
		testkit.Evict(t, name)
		var bystanders [][]byte
		for i := range count {
			f.StartRead(t.Context(), make([]byte, size), int64(i*size))
			bystanders = append(bystanders, filler(size))
		}
		check(t, h.Close())
		testkit.SameBytes(t, "memory that no request had", bytes.Join(bystanders, nil), filler(size*count))
		testkit.FileHolds(t, name, data)
	})
}

func TestChunksAllocateNothing(t *testing.T) {
	if testkit.Sanitized {
		testkit.Lacks(t, testkit.Unsanitized, "a sanitizer allocates for itself")
	}
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		const chunks = 256
		cfg.BlockSize = 4 * kib
		h := handle(t, cfg)
		f, buf := open(t, h, testkit.File(t, nil)), aligned(t, h, chunks*cfg.BlockSize)
		allocs := testing.AllocsPerRun(2, func() {
			moves(t, f.StartWrite(t.Context(), buf, 0), len(buf))
			moves(t, f.StartRead(t.Context(), buf, 0), len(buf))
		})
		if allocs > chunks/4 {
			t.Errorf("%.0f allocations for %d chunks each way", allocs, chunks)
		}
	})
}

// Memory that was never touched costs nothing to read, and blocks of zeros need not reach the disk.
func TestOneWriteAbove4GiB(t *testing.T) {
	if testkit.NeedDirectIO(t); testing.Short() {
		testkit.Lacks(t, testkit.Long, "it walks 4 GiB of addresses")
	}
	const size, block = 4<<30 + mib + 3, mib
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	check(t, err)
	defer func() { check(t, unix.Munmap(data)) }()
	marks := []int64{0, 2<<30 - 500, 4<<30 - 500, size - 1000}
	for _, off := range marks {
		copy(data[off:], testkit.Random(uint64(off), 1000))
	}
	useScript(t, func(op engine.Op) (int, error) {
		if at := int64(hostmem.Address(op.Buf) - hostmem.Address(data)); at != op.Off {
			return 0, fmt.Errorf("byte %d is sent to offset %d", at, op.Off)
		}
		if slices.ContainsFunc(marks, func(off int64) bool { return op.Off < off+1000 && off < op.Off+block }) {
			return engine.Do(op)
		}
		return len(op.Buf), nil
	})
	name := testkit.File(t, nil)
	check(t, os.Truncate(name, size)) // or the write would reserve its blocks
	moves(t, open(t, handle(t, aio.Config{Engine: aio.EngineThreads, BlockSize: block}), name).StartWrite(t.Context(), data, 0), size)
	plain, err := os.Open(name)
	check(t, err)
	for _, off := range marks {
		got := make([]byte, 1000)
		_, err := plain.ReadAt(got, off)
		check(t, err)
		testkit.SameBytes(t, "a mark", got, data[off:][:1000])
	}
	check(t, plain.Close())
}
