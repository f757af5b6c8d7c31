//go:build linux

package gds

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// putOnHost writes a file of the made-up machine.
func putOnHost(t *testing.T, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(host.Path(name)), 0o755))
	check(t, os.WriteFile(host.Path(name), []byte(content), 0o644))
}

// mountAs makes the temporary folder look like a file system of the given kind, on the named disk.
func mountAs(t *testing.T, kind, options, disk string) {
	t.Helper()
	var st unix.Stat_t
	check(t, unix.Stat(t.TempDir(), &st))
	number := fmt.Sprintf("%d:%d", unix.Major(st.Dev), unix.Minor(st.Dev))
	putOnHost(t, "proc/self/mountinfo", fmt.Sprintf("2 1 %s / / rw - %s none %s\n", number, kind, options))
	putOnHost(t, "sys/dev/block/0:0", "")
	putOnHost(t, "sys/block/"+disk+"/size", "")
	link := host.Path("sys/dev/block/" + number)
	check(t, os.RemoveAll(link))
	check(t, os.Symlink("../../block/"+disk, link))
}

// A way moves all of b from or to the start of f.
type way struct {
	name  string
	write bool
	start func(t *testing.T, h *Handle, f *File, b *Buffer) *Request
}

// Writes are direct only in whole pages, which are 64 KiB on Grace. So the sizes of these tests are counted in pages.
var (
	pageBytes  = os.Getpagesize()
	smallRange = 2 * pageBytes
	// lustreMinBytes is the size of call up to which the tests' Lustre goes through the host.
	lustreMinBytes = 4 * pageBytes
	lustreSettings = fmt.Sprintf(`{"fs": {"lustre": {"posix_gds_min_kb": %d}}}`, lustreMinBytes/kib)
)

func smallRanges(t *testing.T, f *File, b *Buffer) (ranges []Range) {
	for off := 0; off < int(b.Len()); off += smallRange {
		ranges = append(ranges, Range{f, slice(t, b, off, smallRange), int64(off)})
	}
	return ranges
}

var ways = []way{
	{"write", true, func(t *testing.T, _ *Handle, f *File, b *Buffer) *Request { return f.StartWrite(t.Context(), b, 0) }},
	{"read", false, func(t *testing.T, _ *Handle, f *File, b *Buffer) *Request { return f.StartRead(t.Context(), b, 0) }},
	{"small writes", true, func(t *testing.T, h *Handle, f *File, b *Buffer) *Request {
		return h.StartWriteRanges(t.Context(), smallRanges(t, f, b))
	}},
	{"small reads", false, func(t *testing.T, h *Handle, f *File, b *Buffer) *Request {
		return h.StartReadRanges(t.Context(), smallRanges(t, f, b))
	}},
	{"stream write", true, func(t *testing.T, h *Handle, f *File, b *Buffer) *Request {
		return newStream(t, h).StartWrite(t.Context(), f, b, 0)
	}},
	{"stream read", false, func(t *testing.T, h *Handle, f *File, b *Buffer) *Request {
		return newStream(t, h).StartRead(t.Context(), f, b, 0)
	}},
}

// refused stands for a request that ModeDirect fails.
const refused Path = "refused"

// take moves 32 pages to a new file or from an uncached one, checks the bytes, and returns their one path.
func (w way) take(t *testing.T, h *Handle) Path {
	t.Helper()
	data := testkit.Random(1, 32*pageBytes)
	inFile, inGPU := data, filler(len(data))
	if w.write {
		inFile, inGPU = nil, data
	}
	name, b := testkit.File(t, inFile), upload(t, h, inGPU)
	testkit.Evict(t, name)
	r := w.start(t, h, open(t, h, name), b)
	if _, err := r.Wait(); errors.Is(err, errors.ErrUnsupported) {
		testkit.FileHolds(t, name, inFile)
		return refused
	}
	route := moves(t, r, len(data))
	holds(t, b, data)
	testkit.FileHolds(t, name, data)
	if left, err := os.ReadDir(filepath.Dir(name)); len(left) != 1 || err != nil {
		t.Errorf("%s leaves %v: %v", w.name, left, err)
	}
	if max(route.Direct, route.Compat, route.Unverified, route.Staged) != int64(len(data)) {
		t.Errorf("%s went %s", w.name, route)
	}
	return route.Path()
}

func TestEachKindOfCallIsJudgedByItself(t *testing.T) {
	const d, c, u, s, no = PathDirect, PathCompat, PathUnverified, PathStaged, refused
	type paths [6]Path // in the order of ways
	weka := cufiledouble.Personality{NVFS: true, POSIXWrites: true, POSIXAsync: true}
	stockWeka := weka
	stockWeka.AllowCompat, stockWeka.DMA = true, true
	lustre, stockLustre, uncounted := cufiledouble.DirectOnly, cufiledouble.StockDGX, cufiledouble.StockDGX
	lustre.POSIXMaxBytes, stockLustre.POSIXMaxBytes, uncounted.UncountedAsync = int64(lustreMinBytes), int64(lustreMinBytes), true
	for name, machine := range map[string]struct {
		cufiledouble.Personality
		mount                string
		auto, direct, cuFile paths
	}{
		"stock DGX":                 {cufiledouble.StockDGX, "ext4", paths{d, d, d, d, d, d}, paths{d, d, d, d, d, d}, paths{d, d, d, d, d, d}},
		"streams are not counted":   {uncounted, "ext4", paths{d, d, d, d, s, s}, paths{d, d, d, d, no, no}, paths{d, d, d, d, u, u}},
		"WekaFS, compatibility off": {weka, "wekafs", paths{s, d, s, d, s, s}, paths{no, d, no, d, no, no}, paths{c, d, c, d, c, c}},
		"GPFS":                      {stockWeka, "gpfs", paths{s, d, s, d, s, s}, paths{no, d, no, d, no, no}, paths{c, d, c, d, c, c}},
		"Lustre":                    {stockLustre, "lustre", paths{d, d, s, s, d, d}, paths{d, d, s, s, d, d}, paths{d, d, c, c, d, d}},
		"Lustre, compatibility off": {lustre, "lustre", paths{d, d, s, s, d, d}, paths{d, d, s, s, d, d}, paths{d, d, c, c, d, d}},
	} {
		for mode, want := range map[Mode]paths{ModeAuto: machine.auto, ModeDirect: machine.direct, ModeCuFile: machine.cuFile} {
			t.Run(name+"/"+mode.String(), func(t *testing.T) {
				useCuFileDouble(t, machine.Personality)
				mountAs(t, machine.mount, "rw", "nvme0n1")
				putOnHost(t, "etc/cufile.json", lustreSettings)
				h := handle(t, Config{Mode: mode, StagingBytes: 8 * mib})
				for i, w := range ways {
					// A new file inherits the verdict, so only the first has trials among its counts.
					w.take(t, h)
					before := cufiledouble.Live()
					got := w.take(t, h)
					after := cufiledouble.Live()
					byDMA := after.DMAReads+after.DMAWrites > before.DMAReads+before.DMAWrites
					byPOSIX := after.POSIXReads+after.POSIXWrites > before.POSIXReads+before.POSIXWrites
					if got != want[i] || byDMA != (got == d || got == u) || byPOSIX != (got == c) {
						t.Errorf("%s: %s, want %s. cuFile used DMA: %t, and POSIX: %t", w.name, got, want[i], byDMA, byPOSIX)
					}
				}
			})
		}
	}
}

// Lustre would send a sliver at either end through the host.
func TestALargeCallIsCutIntoNoSlivers(t *testing.T) {
	size := 4*mib + 2*pageBytes
	lustre := cufiledouble.StockDGX
	lustre.POSIXMaxBytes = int64(lustreMinBytes)
	useCuFileDouble(t, lustre)
	mountAs(t, "lustre", "rw", "nvme0n1")
	putOnHost(t, "etc/cufile.json", lustreSettings)
	// More workers would each get a smaller block, and the request would be cut before it came to cuFile.
	h := handle(t, Config{Mode: ModeDirect, IO: aio.Config{BlockSize: 16 * mib, Parallelism: 2}})
	data := testkit.Random(1, size)
	f, from := open(t, h, testkit.File(t, nil)), upload(t, h, data)
	for _, off := range []int64{0, int64(4*mib - pageBytes)} {
		to := upload(t, h, filler(size))
		wrote := moves(t, f.StartWrite(t.Context(), from, off), size)
		read := moves(t, f.StartRead(t.Context(), to, off), size)
		holds(t, to, data)
		if wrote.Direct != int64(size) || read.Direct != int64(size) {
			t.Errorf("at %d the write went %s, and the read %s", off, wrote, read)
		}
	}
}

func TestAnotherGPUsTrafficHidesNoTrial(t *testing.T) {
	useCuFileDouble(t, cufiledouble.StockDGX)
	name, data := coldFile(t, 1)
	check(t, cufiledouble.SendByPOSIX(name))
	other := handle(t, Config{Device: 1, Mode: ModeCuFile})
	f, b := open(t, other, name), upload(t, other, data[:4*kib])
	var stop atomic.Bool
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop.Store(true)
	for range 2 {
		traffic.Go(func() {
			for !stop.Load() {
				if _, err := f.ReadAt(b, 0); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 10 {
		if got := ways[1].take(t, handle(t, small(ModeAuto))); got != PathDirect {
			t.Fatalf("the read went %s", got)
		}
	}
}

func TestFailedTrialIsMadeAgain(t *testing.T) {
	useCuFileDouble(t, cufiledouble.StockDGX)
	name, data := coldFile(t, 2)
	h := handle(t, Config{IO: aio.Config{Cache: aio.CacheDirect}})
	f, b := open(t, h, name), upload(t, h, filler(4*kib))
	cufiledouble.FailNthErrno("cuFileRead", 1, unix.EIO)
	fellBack(t, moves(t, f.StartRead(t.Context(), b, 0), 4*kib), ReasonNoDMA)
	for tries := 0; moves(t, f.StartRead(t.Context(), b, 0), 4*kib).Direct == 0; tries++ {
		if tries == 10_000 {
			t.Fatal("the file stays staged")
		}
		yield()
	}
	holds(t, b, data[:4*kib])
}

func TestStreamTrialDoesNotHoldStartForEver(t *testing.T) {
	useCuFileDouble(t, cufiledouble.StockDGX)
	name, data := coldFile(t, 3)
	h := handle(t, Config{})
	s, b := newStream(t, h), upload(t, h, filler(len(data)))
	release := stall(t, s) // which holds the double's one thread for callbacks, and so the trial
	r := s.StartRead(t.Context(), open(t, h, name), b, 0)
	release()
	fellBack(t, moves(t, r, len(data)), ReasonNoDMA)
	holds(t, b, data)
}

func TestWithoutStatisticsTheMountPredicts(t *testing.T) {
	useCuFileDouble(t, cufiledouble.StockDGX)
	env, err := cufiledouble.ChildEnv(cufiledouble.Old)
	check(t, err)
	if !inChild(t, env...) {
		return
	}
	putOnHost(t, "sys/block/md0/md/level", "raid0\n")
	putOnHost(t, "sys/block/md0/slaves/nvme1n1", "")
	putOnHost(t, "sys/block/md1/md/level", "raid5\n")
	for _, c := range []struct {
		kind, options, disk string
		want                Path
	}{
		{"xfs", "rw", "nvme0n1", PathUnverified},
		{"ext4", "rw,data=ordered", "md0", PathUnverified},
		{"ext4", "rw,data=journal", "nvme0n1", PathStaged},
		{"xfs", "rw", "md1", PathStaged},
		{"xfs", "rw", "sda", PathStaged},
		{"btrfs", "rw", "nvme0n1", PathStaged},
		{"nfs", "rw,proto=rdma", "nvme0n1", PathStaged}, // the double has a driver only for NVMe
	} {
		mountAs(t, c.kind, c.options, c.disk)
		h := handle(t, small(ModeAuto))
		if write, read := ways[0].take(t, h), ways[1].take(t, h); write != c.want || read != c.want {
			t.Errorf("%+v: the write went %s, and the read %s", c, write, read)
		}
		_, err := handle(t, small(ModeDirect)).Open(testkit.File(t, filler(mib)))
		testkit.Fails(t, err, errors.ErrUnsupported, "no statistics", "allow_compat_mode")
	}
}

func TestARefusedWriteLeavesTheFileEmpty(t *testing.T) {
	useCuFileDouble(t, cufiledouble.Personality{NVFS: true, POSIXWrites: true, POSIXAsync: true})
	mountAs(t, "wekafs", "rw", "nvme0n1")
	h := handle(t, Config{Mode: ModeDirect, StagingBytes: 8 * mib})
	for _, w := range []way{ways[0], ways[4]} {
		name := testkit.File(t, nil)
		_, err := w.start(t, h, open(t, h, name), upload(t, h, filler(2*mib))).Wait()
		testkit.Fails(t, err, errors.ErrUnsupported)
		testkit.FileHolds(t, name, nil)
	}
}
