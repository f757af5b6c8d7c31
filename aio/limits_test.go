//go:build linux

package aio_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
)

// overflows writes more than there is room for. The count must be true, and the failure must stick.
func overflows(t *testing.T, cfg aio.Config, dir string, errno syscall.Errno) {
	h, name, data := handle(t, cfg), filepath.Join(dir, "large"), testkit.Random(1, 10*mib)
	f, err := h.Create(name)
	check(t, err)
	n, err := f.StartWrite(t.Context(), data, 0).Wait()
	testkit.Fails(t, err, errno, name, "offset")
	got, err := os.ReadFile(name)
	check(t, err)
	testkit.SameBytes(t, "the counted bytes", got[:min(int(n), len(got))], data[:n])
	testkit.Fails(t, f.Sync(), errno)
	f.StartWrite(t.Context(), data, 0)
	testkit.Fails(t, h.Close(), errno, name)
	check(t, os.Remove(name))
}

func TestFullFileSystem(t *testing.T) {
	for _, kind := range []string{"tmpfs", "ext4"} {
		t.Run(kind, func(t *testing.T) {
			if !testkit.ConfinedWithMounts(t) {
				return
			}
			dir := testkit.SmallDisk(t, kind)
			eachSetup(t, func(t *testing.T, cfg aio.Config) {
				overflows(t, cfg, dir, syscall.ENOSPC)
			}, func(cfg aio.Config) bool {
				return kind == "tmpfs" && cfg.Cache == aio.CacheDirect // not before Linux 6.6
			})
		})
	}
}

func TestFileSizeLimit(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	for _, limit := range []uint64{mib, mib + 1000} { // the kernel cuts a direct write to an unaligned length
		eachSetup(t, func(t *testing.T, cfg aio.Config) {
			testkit.Limit(t, unix.RLIMIT_FSIZE, limit)
			overflows(t, cfg, t.TempDir(), syscall.EFBIG)
		})
	}
}

func TestReadOnlyPlaces(t *testing.T) {
	if !testkit.ConfinedWithMounts(t) {
		return
	}
	h, dir, data := handle(t, aio.Config{}), testkit.SmallDisk(t, "tmpfs"), testkit.Random(2, mib)
	old := filepath.Join(dir, "old")
	check(t, os.WriteFile(old, data, 0o644))
	refused := func(want error) {
		for _, name := range []string{old, filepath.Join(dir, "new")} {
			_, err := h.Create(name)
			testkit.Fails(t, err, want, name)
		}
		readsAll(t, h, old, data)
	}
	check(t, os.Chmod(dir, 0o555))
	testkit.Unprivileged(t, func() { refused(fs.ErrPermission) })
	check(t, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	refused(syscall.EROFS)
}

func readsAll(t *testing.T, h *aio.Handle, name string, want []byte) aio.Route {
	t.Helper()
	f, err := h.Open(name)
	check(t, err)
	got := make([]byte, len(want))
	route := moves(t, f.StartRead(t.Context(), got, 0), len(want))
	testkit.SameBytes(t, name, got, want)
	check(t, f.Close())
	return route
}

// From no descriptor to spare up to enough: an open is refused for that reason, or the read is right.
func TestDescriptorLimit(t *testing.T) {
	if testkit.NeedDirectIO(t); !testkit.Confined(t) {
		return
	}
	data := testkit.Random(3, 4*mib)
	name := testkit.File(t, data)
	held := testkit.Held(t)
	var refused, direct bool
	for limit := range held.Descriptors + 8 { // from 0, as the limit is on numbers, and those in use may have gaps
		testkit.Evict(t, name)
		h, restore := handle(t, aio.Config{}), testkit.Limit(t, unix.RLIMIT_NOFILE, uint64(limit))
		if f, err := h.Open(name); err != nil {
			testkit.Fails(t, err, syscall.EMFILE, name)
			refused = true
		} else if check(t, f.Close()); readsAll(t, h, name, data).Direct > 0 {
			direct = true
		} else if h.Stats().Fallbacks[aio.ReasonDirectRefused] == 0 {
			t.Errorf("with %d descriptors the read went buffered without a word", limit)
		}
		check(t, h.Close())
		restore()
		testkit.HoldsNoMore(t, held)
	}
	if !refused || !direct {
		t.Errorf("the limits led to a refusal: %t, and to a direct read: %t", refused, direct)
	}
}

func TestMemlockLimit(t *testing.T) {
	if testkit.NeedDirectIO(t); !testkit.Confined(t) {
		return
	}
	data := testkit.Random(4, 3*mib)
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	testkit.Limit(t, unix.RLIMIT_MEMLOCK, 0)
	testkit.Unprivileged(t, func() {
		h := handle(t, aio.Config{})
		b, err := h.Alloc(mib)
		check(t, err)
		if b.Locked() || h.Stats().PinnedBytes != 0 || len(b.Bytes()) != mib {
			t.Errorf("locked: %t, with %d bytes pinned", b.Locked(), h.Stats().PinnedBytes)
		}
		check(t, b.Free())
		if route := readsAll(t, h, name, data); h.Engine() != engine.Preferred()[0] {
			t.Log(fellBack(t, route, aio.ReasonEngineUnavailable))
		}
		if forced, err := aio.New(aio.Config{Engine: aio.EngineUring}); err == nil {
			check(t, forced.Close()) // some kernels do not count rings
		} else if !errors.Is(err, errors.ErrUnsupported) {
			testkit.Fails(t, err, syscall.ENOMEM, "memlock")
		}
	})
}

func TestForbiddenEngine(t *testing.T) {
	for name, c := range map[string]struct {
		engine aio.Engine
		errno  syscall.Errno
		calls  []uint32
		why    string
	}{
		"io_uring_setup": {aio.EngineUring, syscall.EPERM, []uint32{unix.SYS_IO_URING_SETUP}, "seccomp"},
		"io_uring_enter": {aio.EngineUring, syscall.EPERM, []uint32{unix.SYS_IO_URING_ENTER}, "seccomp"},
		"aio-max-nr":     {aio.EngineKernelAIO, syscall.EAGAIN, []uint32{unix.SYS_IO_SETUP, unix.SYS_IO_URING_SETUP}, "fs.aio-max-nr"},
		"io_setup":       {aio.EngineKernelAIO, syscall.ENOSYS, []uint32{unix.SYS_IO_SETUP, unix.SYS_IO_URING_SETUP}, "seccomp"},
	} {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(engine.Preferred(), c.engine) {
				testkit.Lacks(t, engineFacilities[c.engine], "it is left out of this build")
			}
			if testkit.NeedDirectIO(t); !testkit.Confined(t) {
				return
			}
			testkit.Forbid(t, c.errno, c.calls...)
			h := handle(t, aio.Config{})
			detail := fellBack(t, roundTrip(t, h, testkit.Random(5, 3*mib+1), 7), aio.ReasonEngineUnavailable)
			if h.Engine() == c.engine || !strings.Contains(detail, c.why) {
				t.Errorf("the engine is %s, because %s", h.Engine(), detail)
			}
			_, err := aio.New(aio.Config{Engine: c.engine})
			testkit.Fails(t, err, c.errno, c.why)
		})
	}
}
