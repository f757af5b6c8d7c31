//go:build linux

package aio_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

func bytesOnDisk(t *testing.T, name string) int64 {
	t.Helper()
	var st unix.Stat_t
	check(t, unix.Stat(name, &st))
	return st.Blocks * 512
}

func TestSpaceChangesFollowEarlierRequests(t *testing.T) {
	name, data := testkit.File(t, nil), testkit.Random(1, mib)
	f := open(t, handle(t, narrow), name)
	f.StartWrite(t.Context(), data, 0)
	check(t, f.Preallocate(kib, 2*mib-kib))
	want := append(data[:mib:mib], make([]byte, mib)...)
	testkit.FileHolds(t, name, want)
	full := bytesOnDisk(t, name)

	got := make([]byte, len(want))
	f.StartRead(t.Context(), got, 0)
	check(t, f.PunchHole(1001, 512*kib))
	testkit.SameBytes(t, "the earlier read", got, want)
	clear(want[1001:][:512*kib])
	testkit.FileHolds(t, name, want)
	if left := bytesOnDisk(t, name); full < 2*mib || left > full-256*kib {
		t.Errorf("the file took %d bytes, and takes %d with a hole", full, left)
	}

	f.StartWrite(t.Context(), data, mib)
	check(t, errors.Join(f.Truncate(mib-3), f.Preallocate(9*mib, 0), f.PunchHole(0, 0), f.Sync()))
	testkit.FileHolds(t, name, want[:mib-3])
}

func TestAReadSeesTheEndThatTruncateMade(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h, data := handle(t, cfg), testkit.Random(1, 64*kib)
		f, got := open(t, h, testkit.File(t, data)), aligned(t, h, len(data))
		moves(t, f.StartRead(t.Context(), got, 0), len(data))
		check(t, f.Truncate(5000))
		copy(got, filler(len(got)))
		if n, err := f.ReadAt(got, 0); n != 5000 || !errors.Is(err, io.EOF) {
			t.Errorf("got %d, %v", n, err)
		}
		testkit.SameBytes(t, "the buffer", got, append(data[:5000], filler(len(got)-5000)...))
	})
}

func TestBadSpaceChangesAreRefused(t *testing.T) {
	h, name := handle(t, aio.Config{}), testkit.File(t, filler(10))
	f, closed := open(t, h, name), open(t, h, name)
	check(t, closed.Close())
	readOnly, err := h.Open(name)
	check(t, err)
	for want, errs := range map[error][]error{
		fs.ErrInvalid: {f.Truncate(-1), f.Preallocate(-1, 1), f.PunchHole(0, -1), f.PunchHole(1, math.MaxInt64)},
		fs.ErrClosed:  {closed.Truncate(0), closed.Preallocate(0, 1), closed.PunchHole(0, 1)},
		syscall.EBADF: {readOnly.Truncate(0), readOnly.Preallocate(0, 1), readOnly.PunchHole(0, 1)},
	} {
		for _, err := range errs {
			testkit.Fails(t, err, want, name)
		}
	}
	check(t, f.Sync())
	testkit.FileHolds(t, name, filler(10))
}

func TestSpaceChangesThatTheFileSystemCannotMake(t *testing.T) {
	if !testkit.ConfinedWithMounts(t) {
		return
	}
	h, ramfs := handle(t, aio.Config{}), t.TempDir()
	check(t, unix.Mount("ramfs", ramfs, "ramfs", 0, ""))
	defer func() { check(t, unix.Unmount(ramfs, 0)) }()
	for dir, want := range map[string]error{ramfs: errors.ErrUnsupported, testkit.SmallDisk(t, "tmpfs"): syscall.ENOSPC} {
		name := filepath.Join(dir, "slab")
		check(t, os.WriteFile(name, filler(10), 0o600))
		f := open(t, h, name)
		testkit.Fails(t, f.Preallocate(0, 64*mib), want, name)
		if dir == ramfs {
			testkit.Fails(t, f.PunchHole(0, 5), want, name)
		}
		check(t, f.Close())
		testkit.FileHolds(t, name, filler(10))
	}
}

func TestAPreallocationThatCannotFitTakesNothing(t *testing.T) {
	if !testkit.ConfinedWithMounts(t) {
		return
	}
	name := filepath.Join(testkit.SmallDisk(t, "ext4"), "slab")
	check(t, os.WriteFile(name, filler(10), 0o600))
	f := open(t, handle(t, aio.Config{}), name)
	testkit.Fails(t, f.Preallocate(0, 64*mib), syscall.ENOSPC, name)
	testkit.FileHolds(t, name, filler(10))
	check(t, errors.Join(f.Preallocate(0, 5*mib), f.Preallocate(0, 5*mib+kib), f.Close()))
}
