//go:build linux

package aio_test

import (
	"io"
	"io/fs"
	"math"
	"os"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Each shape is a file offset, a length, and an offset from an aligned address.
var shapes = [][3]int{
	{0, 0, 0}, {0, 1, 0}, {1, 1, 1}, {0, 4096, 0}, {0, 4096, 1}, {4095, 2, 3}, {511, 4098, 511}, {512, 512, 0},
	{0, 384 * kib, 0}, {1, 384 * kib, 1}, {0, 2 * mib, 0}, {12345, 2*mib + 4321, 12345}, {8192, 2*mib - 1, 77},
}

func TestReadIsExact(t *testing.T) {
	data := testkit.Random(1, 3*mib)
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h, name := handle(t, cfg), testkit.File(t, data)
		f := open(t, h, name)
		for _, cached := range []bool{true, false} {
			for _, s := range shapes {
				off, n, at := s[0], s[1], s[2]
				if !cached {
					testkit.Evict(t, name)
				}
				want := filler(at + n + 5000)
				copy(want[at:], data[off:off+n])
				started, blocking := aligned(t, h, len(want)), aligned(t, h, len(want))
				moves(t, f.StartRead(t.Context(), started[at:at+n], int64(off)), n)
				testkit.SameBytes(t, "StartRead", started, want)
				if got, err := f.ReadAt(blocking[at:at+n], int64(off)); got != n || err != nil {
					t.Fatalf("%v: ReadAt gives %d, %v", s, got, err)
				}
				testkit.SameBytes(t, "ReadAt", blocking, want)
			}
		}
	})
}

func TestWriteIsExact(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h := handle(t, cfg)
		data := aligned(t, h, 3*mib)
		copy(data, testkit.Random(2, len(data)))
		for _, before := range []int{0, 3 * mib} {
			for _, s := range shapes {
				off, n, at := s[0], s[1], s[2]
				want := filler(before)
				name := testkit.File(t, want)
				f := open(t, h, name)
				if got, err := f.WriteAt(data[at:at+n], int64(off)); got != n || err != nil {
					t.Fatalf("%v: WriteAt gives %d, %v", s, got, err)
				}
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

func TestEndOfFile(t *testing.T) {
	data := testkit.Random(3, mib+123)
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h, name := handle(t, cfg), testkit.File(t, data)
		f := open(t, h, name)
		for _, off := range []int{0, 5, mib, len(data), 8 * mib} {
			testkit.Evict(t, name)
			got, want := aligned(t, h, 2*mib), filler(2*mib)
			rest := copy(want, data[min(off, len(data)):])
			n, err := f.StartRead(t.Context(), got, int64(off)).Wait()
			testkit.Fails(t, err, io.EOF, name)
			if n != int64(rest) {
				t.Fatalf("at %d: the count is %d, want %d", off, n, rest)
			}
			testkit.SameBytes(t, "the buffer", got, want)
		}
		tail := data[len(data)-700:]
		check(t, iotest.TestReader(io.NewSectionReader(f, int64(len(data)-len(tail)), int64(len(tail))), tail))
		if _, err := f.ReadAt(make([]byte, 2*mib), 0); err != io.EOF { //nolint:errorlint // io.ReaderAt promises this very value
			t.Fatalf("ReadAt gives %v", err)
		}
	})
}

func TestRouteFollowsTheSettings(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h, name := handle(t, cfg), testkit.File(t, nil)
		f, buf := open(t, h, name), aligned(t, h, 2*mib)
		wrote := moves(t, f.StartWrite(t.Context(), buf, 0), len(buf))
		testkit.Evict(t, name)
		for _, r := range []aio.Route{wrote, moves(t, f.StartRead(t.Context(), buf, 0), len(buf))} {
			wantDirect, wantEngine := int64(len(buf)), h.Engine()
			if cfg.Cache == aio.CacheBuffered {
				if wantDirect = 0; cfg.Engine == aio.EngineAuto {
					wantEngine = aio.EngineThreads
				}
			}
			byEngine := map[aio.Engine]int64{aio.EngineThreads: r.Threads, aio.EngineKernelAIO: r.KernelAIO, aio.EngineUring: r.Uring}
			if r.Direct != wantDirect || byEngine[wantEngine] != int64(len(buf)) {
				t.Errorf("the route is %s, want %d direct via %s", r, wantDirect, wantEngine)
			}
		}
		if warm := testkit.Resident(t, name) > 0; warm != (cfg.Cache == aio.CacheBuffered) {
			t.Errorf("the cache is warm: %t", warm)
		}
	})
}

func TestOnlyWhatIsMissingComesFromTheDisk(t *testing.T) {
	testkit.NeedDirectIO(t)
	data := testkit.Random(4, 8*mib)
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	for off := int64(256 * kib); off < 8*mib; off += mib {
		testkit.Warm(t, name, off, 512*kib)
	}
	h := handle(t, aio.Config{})
	buf := aligned(t, h, len(data))
	if r := moves(t, open(t, h, name).StartRead(t.Context(), buf, 0), len(data)); r.Direct != 4*mib {
		t.Errorf("%d bytes came from the disk, want half", r.Direct)
	}
	testkit.SameBytes(t, "the buffer", buf, data)
	if resident := testkit.Resident(t, name); resident != 4*mib {
		t.Errorf("%d bytes are cached afterwards", resident)
	}
}

func TestRangesEachHaveAResult(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h := handle(t, cfg)
		data := testkit.Random(5, mib)
		a, b, closed := open(t, h, testkit.File(t, nil)), open(t, h, testkit.File(t, nil)), open(t, h, testkit.File(t, nil))
		check(t, closed.Close())
		moves(t, h.StartWriteRanges(t.Context(), []aio.Range{{a, data[1000:], 1000}, {b, data[:5], 0}, {a, data[:1000], 0}}), mib+5)
		moves(t, h.StartReadRanges(t.Context(), nil), 0)

		ranges := []aio.Range{
			{b, make([]byte, 9), 0}, {closed, make([]byte, 1), 0}, {nil, make([]byte, 1), 0}, {a, nil, 0}, {a, make([]byte, mib-7), 7},
		}
		r := h.StartReadRanges(t.Context(), ranges)
		results := r.Results()
		testkit.Fails(t, results[0].Err, io.EOF, b.Name())
		testkit.Fails(t, results[1].Err, fs.ErrClosed)
		testkit.Fails(t, results[2].Err, fs.ErrInvalid, "range 2")
		if results[0].N != 5 || results[3] != (aio.Result{}) || results[4] != (aio.Result{N: mib - 7}) {
			t.Errorf("the results are %v", results)
		}
		testkit.SameBytes(t, "the last range", ranges[4].Buf, data[7:])
		_, err := r.Wait()
		testkit.Fails(t, err, fs.ErrClosed)
	})
}

func TestOneTransferAbove4GiB(t *testing.T) {
	if testing.Short() {
		testkit.Lacks(t, testkit.Long, "it fills 4 GiB of RAM")
	}
	if testkit.Sanitized {
		testkit.Lacks(t, testkit.Unsanitized, "a sanitizer would need several times its 4 GiB of RAM")
	}
	const size = 4<<30 + mib + 3
	h := handle(t, aio.Config{Cache: aio.CacheAuto})
	name := testkit.File(t, nil)
	marks := []int64{0, 2<<30 - 500, 4<<30 - 500, size - 1000}
	plain, err := os.OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	for _, off := range marks { // the rest is a hole, which the disk need not hold
		_, err := plain.WriteAt(testkit.Random(uint64(off), 1000), off)
		check(t, err)
	}
	check(t, plain.Close())
	b, err := h.Alloc(size)
	check(t, err)
	moves(t, open(t, h, name).StartRead(t.Context(), b.Bytes(), 0), size)
	for _, off := range marks {
		testkit.SameBytes(t, "a mark", b.Bytes()[off:off+1000], testkit.Random(uint64(off), 1000))
	}
	check(t, b.Free())
}

func TestBadTransfers(t *testing.T) {
	h, name := handle(t, aio.Config{}), testkit.File(t, []byte("content"))
	readOnly, err := h.Open(name)
	check(t, err)
	writeOnly, err := h.OpenFile(name, os.O_WRONLY, 0)
	check(t, err)
	for _, p := range [][]byte{make([]byte, 10), make([]byte, 2*mib)} {
		_, err = readOnly.WriteAt(p, 0)
		testkit.Fails(t, err, syscall.EBADF, name, "not open for writing")
		_, err = writeOnly.ReadAt(p, 0)
		testkit.Fails(t, err, syscall.EBADF, "not open for reading")
		_, err = readOnly.ReadAt(p, -1)
		testkit.Fails(t, err, fs.ErrInvalid, "negative")
		_, err = writeOnly.WriteAt(p, math.MaxInt64-5)
		testkit.Fails(t, err, fs.ErrInvalid)
	}
	_, err = handle(t, aio.Config{}).StartReadRanges(t.Context(), []aio.Range{{readOnly, make([]byte, 1), 0}}).Wait()
	testkit.Fails(t, err, fs.ErrInvalid, "another handle")
	testkit.FileHolds(t, name, []byte("content"))
}
