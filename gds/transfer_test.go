//go:build linux

package gds

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// Each shape is a file offset, a length, and an offset into the GPU buffer.
var shapes = [][3]int{
	{0, 0, 0}, {0, 1, 0}, {1, 1, 1}, {0, 4096, 0}, {4095, 2, 3}, {511, 4098, 0}, {4096, 64 * kib, 256},
	{0, 256 * kib, 0}, {1, 256 * kib, 0}, {0, 3 * mib, 0}, {12345, 3*mib + 4321, 77}, {8192, 2*mib - 1, 4096},
}

func TestReadIsExact(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		data := testkit.Random(1, 4*mib)
		name := testkit.File(t, data)
		h := handle(t, small(mode))
		f := open(t, h, name)
		for _, cached := range []bool{true, false} {
			for _, s := range shapes {
				off, n, at := s[0], s[1], s[2]
				if !cached {
					testkit.Evict(t, name)
				}
				want := filler(at + n + 100)
				b := upload(t, h, want)
				moves(t, f.StartRead(t.Context(), slice(t, b, at, n), int64(off)), n)
				copy(want[at:], data[off:off+n])
				holds(t, b, want)
			}
		}
	})
}

func TestWriteIsExact(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h := handle(t, small(mode))
		data := testkit.Random(2, 4*mib)
		b := upload(t, h, data)
		for _, before := range []int{0, 4 * mib} {
			for _, s := range shapes {
				off, n, at := s[0], s[1], s[2]
				want := filler(before)
				name := testkit.File(t, want)
				f := open(t, h, name)
				moves(t, f.StartWrite(t.Context(), slice(t, b, at, n), int64(off)), n)
				check(t, f.Sync())
				check(t, f.Close())
				if n > 0 {
					want = append(want, make([]byte, max(off+n-before, 0))...)
					copy(want[off:], data[at:at+n])
				}
				testkit.FileHolds(t, name, want)
			}
		}
	})
}

func TestRouteNamesThePath(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, path Path) {
		h := handle(t, Config{Mode: mode})
		b := upload(t, h, testkit.Random(3, 5*mib))
		name := testkit.File(t, nil)
		f := open(t, h, name)
		wrote := moves(t, f.StartWrite(t.Context(), b, 0), 5*mib)
		testkit.Evict(t, name)
		read := moves(t, f.StartRead(t.Context(), b, 0), 5*mib)
		for _, r := range []Route{wrote, read} {
			if r.Path() != path || slices.Max(r.bytes()) != 5*mib {
				t.Errorf("the route is %+v, want all of it %s", r, path)
			}
		}
		if got := h.Stats().BytesByPath[string(path)]; got != 10*mib {
			t.Errorf("the handle counts %d bytes by %s", got, path)
		}
	})
}

func TestReadStopsAtTheEndOfTheFile(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		data := testkit.Random(4, mib+123)
		name := testkit.File(t, data)
		h := handle(t, small(mode))
		f := open(t, h, name)
		for _, off := range []int{0, 5, mib, len(data), 8 * mib} {
			testkit.Evict(t, name)
			want := filler(3 * mib)
			b := upload(t, h, want)
			n, err := f.ReadAt(b, int64(off))
			if rest := copy(want, data[min(off, len(data)):]); n != int64(rest) || err != io.EOF { //nolint:errorlint // callers compare it
				t.Fatalf("at %d: got %d, %v; want %d, EOF", off, n, err, rest)
			}
			holds(t, b, want)
		}
	})
}

func TestManyGoroutinesShareAHandle(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		const writers, each = 24, 100*kib + 7 // neighbours share disk blocks
		h := handle(t, small(mode))
		data := testkit.Random(5, writers*each)
		src, dst := upload(t, h, data), upload(t, h, filler(len(data)))
		name := testkit.File(t, nil)
		f := open(t, h, name)
		var wg sync.WaitGroup
		for i := range writers {
			from, to := slice(t, src, i*each, each), slice(t, dst, i*each, each)
			wg.Go(func() {
				_, wrote := f.WriteAt(from, int64(i*each))
				if _, read := f.ReadAt(to, int64(i*each)); wrote != nil || read != nil {
					t.Error(wrote, read)
				}
			})
		}
		wg.Wait()
		holds(t, dst, data)
		testkit.FileHolds(t, name, data)
	})
}

func TestEveryEngineAndCacheModeStages(t *testing.T) {
	needGPU(t)
	testkit.NeedDirectIO(t)
	data := testkit.Random(6, 2*mib+9)
	for _, engine := range []aio.Engine{aio.EngineAuto, aio.EngineThreads, aio.EngineKernelAIO, aio.EngineUring} {
		for _, cache := range []aio.CacheMode{aio.CacheAuto, aio.CacheDirect, aio.CacheBuffered} {
			h, err := New(Config{Mode: ModeStaged, IO: aio.Config{Engine: engine, Cache: cache, BlockSize: 48 * kib, Parallelism: 2}})
			if errors.Is(err, errors.ErrUnsupported) && engine > aio.EngineThreads {
				continue // package aio requires the engines that should be there
			}
			check(t, err)
			name := testkit.File(t, nil)
			f, dst := open(t, h, name), upload(t, h, filler(len(data)))
			moves(t, f.StartWrite(t.Context(), upload(t, h, data), 3), len(data))
			testkit.Evict(t, name)
			r := moves(t, f.StartRead(t.Context(), dst, 3), len(data))
			if (r.IO.Buffered == r.Staged) != (cache == aio.CacheBuffered) || engine == aio.EngineKernelAIO && r.IO.KernelAIO != r.Staged {
				t.Errorf("%s with %s went %+v", engine, cache, r.IO)
			}
			check(t, h.Close())
			holds(t, dst, data)
		}
	}
}

func TestCancelLeavesTheBufferAlone(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		data := testkit.Random(7, 16*mib)
		h := handle(t, small(mode))
		f, b := open(t, h, testkit.File(t, data)), upload(t, h, filler(len(data)))
		ctx, cancel := context.WithCancel(t.Context())
		r := f.StartRead(ctx, b, 0)
		cancel()
		n, err := r.Wait()
		if n != int64(len(data)) {
			testkit.Fails(t, err, context.Canceled, f.Name())
		}
		holds(t, slice(t, b, 0, int(n)), data[:n])
		check(t, b.CopyFrom(filler(len(data))))
		check(t, h.Close())
		holds(t, b, filler(len(data)))
	})
}

func TestStagingStaysUnderItsCap(t *testing.T) {
	needGPU(t)
	data := testkit.Random(8, 8*mib)
	name := testkit.File(t, data)
	for _, limit := range []int64{256 * kib, 300*kib + 1, 3 * mib} {
		h := handle(t, Config{Mode: ModeStaged, StagingBytes: limit})
		b := upload(t, h, filler(len(data)-1))
		moves(t, open(t, h, name).StartRead(t.Context(), b, 1), len(data)-1)
		holds(t, b, data[1:])
		if pinned := h.Stats().PinnedBytes; pinned == 0 || pinned > limit/2 {
			t.Errorf("%d bytes are pinned under a cap of %d", pinned, limit)
		}
		check(t, h.Close())
		if pinned := h.Stats().PinnedBytes; pinned != 0 {
			t.Errorf("%d bytes are pinned after Close", pinned)
		}
	}
}

func TestTransferAbove4GiB(t *testing.T) {
	needRealGPU(t) // the double would need 4 GiB of RAM and a minute; package aio covers the arithmetic
	const size = 4<<30 + 5*mib + 3
	for _, mode := range []Mode{ModeStaged, ModeCuFile} {
		if mode == ModeStaged && testkit.Required(testkit.GPUCuFile) {
			continue // the run on the host as it comes covers it
		}
		t.Run(mode.String(), func(t *testing.T) {
			path := useMode(t, mode)
			h := handle(t, Config{Mode: mode})
			mirror, err := h.AllocHost(size)
			check(t, err)
			defer func() { check(t, mirror.Free()) }()
			pattern := measure.Pattern(9)
			pattern.Fill(mirror.Bytes(), 0)
			b := upload(t, h, mirror.Bytes())
			f, err := h.Create(filepath.Join(t.TempDir(), "large"))
			check(t, err)
			moves(t, f.StartWrite(t.Context(), b, 0), size)
			if info, err := os.Stat(f.Name()); err != nil || info.Size() != size {
				t.Fatal(info, err)
			}
			clear(mirror.Bytes())
			check(t, b.CopyFrom(mirror.Bytes()))
			if r := moves(t, f.StartRead(t.Context(), b, 0), size); r.Path() != path {
				t.Errorf("the route is %s", r)
			}
			check(t, b.CopyTo(mirror.Bytes()))
			check(t, pattern.Verify(t.Context(), mirror.Bytes(), 0))
			// By other means too, as the same mistake in the write and the read would cancel out.
			plain, err := os.Open(f.Name())
			check(t, err)
			end := make([]byte, 8*mib)
			_, err = plain.ReadAt(end, size-8*mib)
			check(t, errors.Join(err, plain.Close(), pattern.Verify(t.Context(), end, size-8*mib)))
		})
	}
}
