//go:build linux

package aio_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func TestReadsOverlapOnASlowMount(t *testing.T) {
	const depth, block = 32, 128 * kib
	data := testkit.Random(1, 2*depth*block)
	whole := aio.Rows{Size: int64(len(data)), Count: 1}
	for name, c := range map[string]struct {
		mount  fusemount.Options
		cache  aio.CacheMode
		rows   aio.Rows
		shared bool
	}{
		"direct":        {rows: whole},
		"no page cache": {rows: whole, mount: fusemount.Options{NoMmap: true}},
		"CacheBuffered": {rows: whole, cache: aio.CacheBuffered},
		"shared":        {rows: whole, shared: true},
		"strided":       {rows: aio.Rows{Size: kib, Stride: 2 * kib, Count: depth * block / kib}},
	} {
		t.Run(name, func(t *testing.T) {
			c.mount.HoldReads = depth
			m := fusemount.New(t, c.mount)
			h := handle(t, aio.Config{BlockSize: block, Parallelism: 2, QueueDepth: depth / 2, Cache: c.cache})
			got := aligned(t, h, int(c.rows.Size*c.rows.Count))
			r := aio.RowRange{File: open(t, h, m.File("a", data)), Buf: got, Rows: c.rows, Shared: c.shared}
			moves(t, h.StartReadRows(t.Context(), []aio.RowRange{r}), len(got))
			for row := range c.rows.Count {
				testkit.SameBytes(t, "a row", got[row*c.rows.Size:][:c.rows.Size], data[row*c.rows.Stride:][:c.rows.Size])
			}
			if counts := m.Counts(); counts.PeakReadsInFlight < depth {
				t.Errorf("%+v, want %d in flight", counts, depth)
			}
		})
	}
}

func TestOneWorkerServesADiskAndAMount(t *testing.T) {
	testkit.NeedDirectIO(t)
	m := fusemount.New(t, fusemount.Options{Latency: time.Millisecond})
	h := handle(t, aio.Config{Parallelism: 1, QueueDepth: 4, Cache: aio.CacheDirect})
	const piece = 64 * kib
	data := testkit.Random(2, 32*piece)
	files := []*aio.File{open(t, h, testkit.File(t, data)), open(t, h, m.File("a", data))}
	got := aligned(t, h, len(data))
	var ranges []aio.Range
	for i := range len(data) / piece {
		ranges = append(ranges, aio.Range{File: files[i/3%2], Buf: got[i*piece:][:piece], Off: int64(i * piece)})
	}
	route := moves(t, h.StartReadRanges(t.Context(), ranges), len(data))
	testkit.SameBytes(t, "the ranges", got, data)
	if onMount := int64(15 * piece); route.Threads != onMount && h.Config().Engine != aio.EngineThreads && route.KernelAIO+route.Uring > 0 {
		t.Errorf("%+v, want %d bytes by threads and the rest by the kernel's queue", route, onMount)
	}
}

func TestMountpointForS3IsReadInOrder(t *testing.T) {
	const blocks = 64
	m := fusemount.New(t, fusemount.Options{Source: "mountpoint-s3", Latency: time.Millisecond})
	data := testkit.Random(3, blocks*128*kib)
	readsAll(t, handle(t, aio.Config{BlockSize: 128 * kib, Parallelism: 4}), m.File("a", data), data)
	// A worker that loses its CPU between taking a block and asking for it is overtaken.
	if c := m.Counts(); c.PeakReadsInFlight != 1 || c.Seeks > blocks/2 {
		t.Errorf("%+v", c)
	}
}

func TestAFileOfUnknownResidencyGetsReadAhead(t *testing.T) {
	if testkit.NeedRoot(t); !testkit.Confined(t) {
		return
	}
	m := fusemount.New(t, fusemount.Options{})
	name := m.File("a", testkit.Random(4, 4*mib))
	check(t, os.Chmod(m.Backing, 0o755))
	testkit.Unprivileged(t, func() {
		h := handle(t, aio.Config{})
		f, err := h.Open(name)
		check(t, err)
		fellBack(t, moves(t, f.StartRead(t.Context(), make([]byte, mib), 0), mib), aio.ReasonResidencyUnknown)
		_, err = f.ReadAt(make([]byte, 1), mib) // waits for what was read ahead, or else fetches one page
		check(t, err)
	})
	if c := m.Counts(); c.BytesRead <= int64(mib+os.Getpagesize()) {
		t.Errorf("nothing was read ahead: %+v", c)
	}
}

func TestAnOverlayGetsItsBlocksInAdvance(t *testing.T) {
	if testkit.NeedDirectIO(t); !testkit.ConfinedWithMounts(t) {
		return
	}
	dir, disk := t.TempDir(), testkit.SmallDisk(t, "ext4")
	for _, name := range []string{"upper", "work"} {
		check(t, os.Mkdir(filepath.Join(disk, name), 0o700))
	}
	if err := unix.Mount("overlay", dir, "overlay", 0, "lowerdir="+t.TempDir()+",upperdir="+disk+"/upper,workdir="+disk+"/work"); err != nil {
		testkit.Lacks(t, "overlay", "%v", err)
	}
	defer func() { check(t, unix.Unmount(dir, 0)) }()
	f, err := os.Create(dir + "/a")
	check(t, err)
	hostio.Preallocate(f, 2*mib)
	info, err := f.Stat()
	check(t, err)
	check(t, f.Close())
	if allocated := info.Sys().(*syscall.Stat_t).Blocks * 512; allocated < 2*mib {
		t.Errorf("%d bytes are allocated", allocated)
	}
}

func TestCreateOnAMountWithoutFtruncate(t *testing.T) {
	m := fusemount.New(t, fusemount.Options{NoTruncate: true})
	h := handle(t, aio.Config{})
	for _, name := range []string{filepath.Join(m.Dir, "new"), m.File("old", filler(mib))} {
		f, err := h.Create(name)
		check(t, err)
		moves(t, f.StartWrite(t.Context(), []byte("short"), 0), 5)
		testkit.Fails(t, f.Truncate(1), errors.ErrUnsupported, name)
		check(t, f.Close())
		testkit.FileHolds(t, name, []byte("short"))
	}
}
