//go:build linux

package gds

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// coldFile returns an uncached file and its content.
func coldFile(t *testing.T, seed uint64) (string, []byte) {
	t.Helper()
	data := testkit.Random(seed, 2*mib)
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	return name, data
}

// load reads a whole file, checks the bytes and returns the route.
func load(t *testing.T, h *Handle, name string, want []byte) Route {
	t.Helper()
	b := upload(t, h, filler(len(want)))
	r := moves(t, open(t, h, name).StartRead(t.Context(), b, 0), len(want))
	holds(t, b, want)
	return r
}

func TestDirectNeedsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		machine cufiledouble.Personality
		path    Path
		why     string
	}{
		"compatibility only":           {cufiledouble.CompatOnly, PathCompat, "nvidia-fs"},
		"compatibility off":            {cufiledouble.DirectOnly, PathDirect, ""},
		"statistics show DMA":          {cufiledouble.MixedDMA, PathDirect, ""},
		"statistics show POSIX":        {cufiledouble.MixedPOSIX, PathCompat, "through host memory"},
		"stock DGX":                    {cufiledouble.StockDGX, PathDirect, ""},
		"stock, on a disk without DMA": {cufiledouble.Personality{NVFS: true, AllowCompat: true}, PathCompat, "through host memory"},
	} {
		t.Run(name, func(t *testing.T) {
			useCuFileDouble(t, c.machine)
			file, data := coldFile(t, 1)
			if r := load(t, handle(t, Config{Mode: ModeCuFile}), file, data); r.Path() != c.path {
				t.Errorf("ModeCuFile went %s, want %s", r, c.path)
			}
			testkit.Evict(t, file)
			auto := load(t, handle(t, Config{}), file, data)
			_, err := handle(t, Config{Mode: ModeDirect}).Open(file)
			if c.path == PathDirect {
				if err != nil || auto.Direct != 2*mib {
					t.Errorf("ModeDirect gave %v, and ModeAuto went %s", err, auto)
				}
				return
			}
			testkit.Fails(t, err, errors.ErrUnsupported, file, c.why)
			if detail := fellBack(t, auto, ReasonNoDMA); auto.Staged != 2*mib || !strings.Contains(detail, c.why) {
				t.Errorf("ModeAuto went %s, because %s", auto, detail)
			}
		})
	}
}

func TestForcedCompatibilityIsNotDirect(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	t.Setenv("CUFILE_FORCE_COMPAT_MODE", "true")
	name, data := coldFile(t, 2)
	if r := load(t, handle(t, Config{Mode: ModeCuFile}), name, data); r.Path() != PathCompat {
		t.Errorf("the route is %s", r)
	}
}

func TestCuFileIsNotOpenedInVain(t *testing.T) {
	for name, c := range map[string]struct {
		machine cufiledouble.Personality
		mode    Mode
		cached  bool
	}{
		"staged":      {cufiledouble.DirectOnly, ModeStaged, false},
		"no DMA":      {cufiledouble.CompatOnly, ModeAuto, false},
		"cached data": {cufiledouble.DirectOnly, ModeAuto, true},
	} {
		t.Run(name, func(t *testing.T) {
			useCuFileDouble(t, c.machine)
			file, data := coldFile(t, 3)
			if c.cached {
				testkit.Warm(t, file, 0, len(data))
			}
			r := load(t, handle(t, Config{Mode: c.mode}), file, data)
			if opens := cufiledouble.Live().Calls["cuFileDriverOpen"]; opens != 0 || r.Staged != 2*mib {
				t.Errorf("%d opens, and the route %s", opens, r)
			}
			if c.cached && r.IO.Buffered != 2*mib {
				t.Errorf("cached data was read from the disk: %s", r)
			}
		})
	}
}

func TestRefusedFileIsStagedAlone(t *testing.T) {
	for _, code := range []cufile.Code{5027, 5030, 5008} {
		t.Run(code.Error()[:20], func(t *testing.T) {
			useCuFileDouble(t, cufiledouble.DirectOnly)
			bad, badData := coldFile(t, 4)
			good, goodData := coldFile(t, 5)
			check(t, cufiledouble.RefuseFile(bad, code))
			h := handle(t, Config{})
			if r := load(t, h, bad, badData); r.Staged != 2*mib || !strings.Contains(fellBack(t, r, ReasonFileRefused), "cuFileHandleRegister") {
				t.Errorf("the refused file went %+v", r)
			}
			if r := load(t, h, good, goodData); r.Direct != 2*mib {
				t.Errorf("the other file went %s", r)
			}
			_, err := handle(t, Config{Mode: ModeCuFile}).Create(bad)
			testkit.Fails(t, err, code, bad)
			testkit.FileHolds(t, bad, badData)
		})
	}
}

func TestCuFileFailure(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	name, data := coldFile(t, 6)
	cufiledouble.FailNth("cuFileRead", 2, cufile.CodeInternalError)
	fellBack(t, load(t, handle(t, small(ModeAuto)), name, data), ReasonCuFileFailed)

	h := handle(t, small(ModeDirect))
	cufiledouble.FailNthErrno("cuFileRead", 2, syscall.EIO)
	b := upload(t, h, filler(len(data)))
	n, err := open(t, h, name).ReadAt(b, 0)
	testkit.Fails(t, err, syscall.EIO, name, "cuFileRead", "offset")
	holds(t, slice(t, b, 0, int(n)), data[:n])
}

func TestShortCuFileCountsAreContinued(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	cufiledouble.ShortCounts(100_000)
	h := handle(t, small(ModeDirect))
	data := testkit.Random(7, mib)
	name := testkit.File(t, nil)
	moves(t, open(t, h, name).StartWrite(t.Context(), upload(t, h, data), 0), mib)
	testkit.FileHolds(t, name, data)
	load(t, h, name, data)
}

func TestRegisteredBuffer(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		name, data := coldFile(t, 8)
		h := handle(t, small(mode))
		want := filler(3 * mib)
		b := upload(t, h, want)
		view := slice(t, b, 4096+5, len(data))
		check(t, view.Register())
		check(t, b.Register())
		moves(t, open(t, h, name).StartRead(t.Context(), view, 0), len(data))
		copy(want[4096+5:], data)
		check(t, b.Unregister())
		check(t, b.Register())
		check(t, h.Close())
		holds(t, b, want)
	})
}

func TestRefusedRegistrationStillTransfers(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	cufiledouble.RefuseBuffersAbove(mib)
	name, data := coldFile(t, 9)
	h := handle(t, Config{})
	b := upload(t, h, filler(len(data)))
	testkit.Fails(t, b.Register(), cufile.CodeGPUMemoryPinningFailed, "cuFileBufRegister")
	if left := cufiledouble.Live().Held; left != (cufiledouble.Held{}) {
		t.Errorf("the refusal left %+v", left)
	}
	moves(t, open(t, h, name).StartRead(t.Context(), b, 0), len(data))
	holds(t, b, data)
}

// On a real machine without GPUDirect, whether or not cuFile accepts the disk.
func TestRealHostWithoutDMA(t *testing.T) {
	needRealGPU(t)
	if host.DMASupport() == nil {
		testkit.Lacks(t, "no-dma", "this host has GPUDirect")
	}
	needGPU(t)
	name, data := coldFile(t, 10)
	auto := load(t, handle(t, Config{}), name, data)
	t.Logf("ModeAuto: %s, because %s", auto, fellBack(t, auto, ReasonNoDMA))
	_, err := handle(t, Config{Mode: ModeDirect}).Open(name)
	t.Logf("ModeDirect: %v", err)
	testkit.Fails(t, err, errors.ErrUnsupported, name, "nvidia-fs")
	if errors.Is(err, cufile.CodeHandleNotRegistered) && !strings.Contains(err.Error(), "udev") {
		t.Error("the error does not name udev")
	}
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]Config{
		"Mode(9)":       {Mode: 9},
		"StagingBytes":  {StagingBytes: 1},
		"68719476736":   {StagingBytes: 1 << 50},
		"QueueDepth":    {IO: aio.Config{QueueDepth: -1}},
		"CacheBuffered": {Mode: ModeDirect, IO: aio.Config{Cache: aio.CacheBuffered}},
	} {
		_, err := New(cfg)
		testkit.Fails(t, err, fs.ErrInvalid, want)
	}
	needGPU(t)
	for _, device := range []int{-1, 99} {
		_, err := New(Config{Device: device})
		testkit.Fails(t, err, fs.ErrInvalid, "no device")
	}
}
