//go:build linux

package gds

import (
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func TestBorrowEveryKindOfMemory(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		const size = 3*mib + 11 // spans two pieces of virtual memory
		h := handle(t, Config{Mode: mode})
		ctx := h.device.Context
		plain, err := ctx.Alloc(4 * mib)
		check(t, err)
		pooled, err := cudadouble.AllocPool(ctx, 4*mib)
		check(t, err)
		virtual, unmap, err := cudadouble.MapVirtual(ctx, true, true)
		check(t, err)
		for i, ptr := range []cuda.DevicePtr{plain, pooled, virtual} {
			data := testkit.Random(uint64(i), size)
			name, saved := testkit.File(t, data), testkit.File(t, nil)
			testkit.Evict(t, name)
			b, err := h.Borrow(uintptr(ptr)+100, size)
			check(t, err)
			moves(t, open(t, h, name).StartRead(t.Context(), b, 0), size)
			moves(t, open(t, h, saved).StartWrite(t.Context(), b, 0), size)
			testkit.FileHolds(t, saved, data)
			check(t, b.Free())

			again, err := h.Borrow(uintptr(ptr)+100, size) // Free left the memory to its owner
			check(t, err)
			holds(t, again, data)
			check(t, again.Free())
		}
		check(t, ctx.Free(plain))
		check(t, ctx.Free(pooled))
		check(t, unmap())
	})
}

func TestBorrowRefusesBadMemory(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{})
	b := upload(t, h, filler(4*mib))
	pinned, err := h.AllocHost(4096)
	check(t, err)
	holed, unmap, err := cudadouble.MapVirtual(h.device.Context, true, false, true)
	check(t, err)
	gone := upload(t, h, filler(4*mib))
	freed := gone.Ptr()
	check(t, gone.Free())
	for what, r := range map[string][2]int64{
		"null":        {0, 1},
		"Go memory":   {int64(address(filler(4096))), 1},
		"pinned host": {int64(address(pinned.Bytes())), 1},
		"freed":       {int64(freed), 1},
		"too long":    {int64(b.Ptr()) + 1, 4 * mib},
		"wrapping":    {int64(b.Ptr()), math.MaxInt64},
		"negative":    {int64(b.Ptr()), -1},
		"with a hole": {int64(holed), 3 * cudadouble.PieceSize},
	} {
		t.Run(what, func(t *testing.T) {
			_, err := h.Borrow(uintptr(r[0]), r[1])
			testkit.Fails(t, err, fs.ErrInvalid)
		})
	}
	check(t, unmap())
	check(t, pinned.Free())
}

func TestMisuseIsAnError(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{})
	f, b := open(t, h, testkit.File(t, filler(100))), upload(t, h, filler(100))
	for _, r := range [][2]int64{{-1, 1}, {0, -1}, {0, 101}, {100, 1}, {1, math.MaxInt64}} {
		_, err := b.Slice(r[0], r[1])
		testkit.Fails(t, err, fs.ErrInvalid)
	}
	testkit.Fails(t, b.CopyFrom(filler(101)), fs.ErrInvalid)

	view, other := slice(t, b, 10, 10), slice(t, b, 10, 10)
	check(t, other.Free())
	holds(t, view, filler(10))
	check(t, b.Free())
	for buffer, want := range map[*Buffer]error{b: fs.ErrClosed, view: fs.ErrClosed, other: fs.ErrClosed, nil: fs.ErrInvalid, {}: fs.ErrInvalid} {
		_, readErr := f.ReadAt(buffer, 0)
		_, sliceErr := buffer.Slice(0, 0)
		_, copyErr := buffer.StartCopyTo(t.Context(), nil).Wait()
		for _, err := range []error{readErr, sliceErr, copyErr, buffer.CopyTo(nil), buffer.Register(), buffer.Unregister()} {
			testkit.Fails(t, err, want)
		}
		if buffer.Ptr() != 0 {
			t.Error("a dead buffer has an address")
		}
	}
	testkit.Fails(t, b.Free(), fs.ErrClosed)

	live := upload(t, h, filler(100))
	check(t, f.Close())
	_, readErr := f.ReadAt(live, 0)
	check(t, h.Close())
	_, lateErr := f.WriteAt(live, 0)
	_, allocErr := h.Alloc(1)
	_, hostErr := h.AllocHost(1)
	_, borrowErr := h.Borrow(live.Ptr(), 1)
	_, openErr := h.Open(f.Name())
	for _, err := range []error{readErr, lateErr, allocErr, hostErr, borrowErr, openErr, f.Close(), h.Close()} {
		testkit.Fails(t, err, fs.ErrClosed)
	}
}

// The copies stay in flight while the test looks, and the staging buffers must not be refilled meanwhile.
func TestBufferIsBusyUntilItsCopiesLand(t *testing.T) {
	needDouble(t)
	h, data := handle(t, small(ModeStaged)), testkit.Random(1, 4*mib)
	f, b := open(t, h, testkit.File(t, data)), upload(t, h, filler(len(data)))
	view := slice(t, b, 0, len(data))
	usual := cudadouble.SetDelay(time.Hour)
	r := f.StartRead(t.Context(), view, 0)
	time.Sleep(50 * time.Millisecond)
	viewErr, rootErr, progress := view.Free(), b.Free(), r.Progress()
	cudadouble.SetDelay(usual)
	testkit.Fails(t, viewErr, syscall.EBUSY)
	testkit.Fails(t, rootErr, syscall.EBUSY)
	if progress != 0 {
		t.Errorf("%d bytes count as moved before any copy ran", progress)
	}
	moves(t, r, len(data))
	holds(t, b, data)
}

func TestDevicesAreKeptApart(t *testing.T) {
	needDouble(t)
	first, second := handle(t, Config{}), handle(t, Config{Device: 1})
	data := testkit.Random(2, mib)
	name := testkit.File(t, data)
	load(t, first, name, data)
	load(t, second, name, data)

	foreign := upload(t, second, data)
	_, err := open(t, first, name).ReadAt(foreign, 0)
	testkit.Fails(t, err, fs.ErrInvalid, "on device 1, not 0")
	_, err = first.Borrow(foreign.Ptr(), 1)
	testkit.Fails(t, err, fs.ErrInvalid)
	_, err = first.BorrowStream(newStream(t, second).Ptr())
	testkit.Fails(t, err, fs.ErrInvalid, "another CUDA context")
}

func TestOnlyTheChosenDeviceGetsAContext(t *testing.T) {
	needDouble(t)
	if !inChild(t, cudadouble.DevicesEnv+"=4") {
		return
	}
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		name, data := coldFile(t, 3)
		h := handle(t, Config{Device: 2, Mode: mode})
		load(t, h, name, data)
		moves(t, newStream(t, h).StartRead(t.Context(), open(t, h, name), upload(t, h, data), 0), len(data))
	})
	if touched := cudadouble.Touched(); !slices.Equal(touched, []cuda.Device{2}) {
		t.Errorf("devices %v have had a context", touched)
	}
}

func TestExitWithoutClose(t *testing.T) {
	for _, mode := range []Mode{ModeStaged, ModeCuFile} {
		t.Run(mode.String(), func(t *testing.T) {
			if os.Getenv("PENSTOCK_TEST_CHILD") == "" {
				useMode(t, mode)
			}
			if !inChild(t) {
				return
			}
			h, err := newOn(host, system, Config{Mode: mode})
			check(t, err)
			b, err := h.Alloc(8 * mib)
			check(t, err)
			check(t, b.Register())
			f := open(t, h, testkit.File(t, filler(8*mib)))
			moves(t, newStream(t, h).StartRead(t.Context(), f, b, 0), 8*mib)
			f.StartRead(t.Context(), b, 0)
		})
	}
}

func TestCallersContextIsKept(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		driver, err := cuda.Load()
		check(t, err)
		count, err := driver.DeviceCount()
		check(t, err)
		theirs, err := driver.Retain(cuda.Device(count - 1))
		check(t, err)
		use := func() {
			want, err := cudadouble.Current()
			check(t, err)
			same := func(after string) {
				if got, err := cudadouble.Current(); got != want || err != nil {
					t.Errorf("after %s the context is %#x (%v), and was %#x", after, got, err, want)
				}
			}
			name, data := coldFile(t, 4)
			h := handle(t, Config{Mode: mode})
			same("New")
			load(t, h, name, data)
			same("a read")
			b := upload(t, h, data)
			check(t, b.Register())
			same("Register")
			moves(t, newStream(t, h).StartWrite(t.Context(), open(t, h, name), b, 0), len(data))
			same("a stream write")
			check(t, h.Close())
			same("Close")
			check(t, b.Free())
			same("Free")
		}
		use()
		check(t, theirs.Do(use))
		check(t, theirs.Release())
	})
}
