//go:build linux

package gds

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// holdWrites keeps the buffered writes of f waiting, as a slow disk would.
func holdWrites(f *File) (release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	go f.host.WriteViaGPU(func() {
		close(held)
		<-released
	})
	<-held
	return func() { close(released) }
}

func TestReadsPassWritesThatHoldEveryWorker(t *testing.T) {
	needGPU(t)
	const block = 256 * kib
	h := handle(t, Config{Mode: ModeStaged, StagingBytes: 2 * mib, IO: aio.Config{Parallelism: 2, MaxPending: 3, Cache: aio.CacheBuffered}})
	data := testkit.Random(1, 3*block)
	from, to := open(t, h, testkit.File(t, data)), open(t, h, testkit.File(t, nil))
	src, dst := upload(t, h, data), upload(t, h, filler(len(data)))
	release := holdWrites(to)
	for off := 0; off < len(data); off += block {
		to.StartWrite(t.Context(), slice(t, src, off, block), int64(off))
	}
	for h.Stats().PinnedBytes < mib { // until both workers have a write
		yield()
	}
	moves(t, from.StartRead(t.Context(), dst, 0), len(data))
	holds(t, dst, data)
	if pinned := h.Stats().PinnedBytes; pinned != mib {
		t.Errorf("%d bytes are pinned", pinned)
	}
	release()
	check(t, to.Sync())
	testkit.FileHolds(t, to.Name(), data)
}

func TestALongReadDoesNotWaitForTheWriteThatItsWorkerTookNext(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged, IO: aio.Config{Parallelism: 1, Cache: aio.CacheBuffered}})
	data := testkit.Random(1, mib)
	from, to := open(t, h, testkit.File(t, data)), open(t, h, testkit.File(t, nil))
	src, dst := upload(t, h, filler(kib)), upload(t, h, filler(mib))
	// The ranges past the end of the file make the request long, and cost nothing.
	ranges := slices.Repeat([]Range{{from, dst, 2 * mib}}, longRequestBytes/mib)
	ranges[0].Off = 0
	release := holdWrites(to)
	read := h.StartReadRanges(t.Context(), ranges)
	wrote := to.StartWrite(t.Context(), src, 0)
	if n, err := read.Wait(); n != mib || !errors.Is(err, io.EOF) {
		t.Errorf("got %d, %v", n, err)
	}
	release()
	moves(t, wrote, kib)
	holds(t, dst, data)
}

func TestAStreamReadPassesWritesThatHoldTheStaging(t *testing.T) {
	needDouble(t) // a real driver may not pin memory while a stream is held
	h, data := handle(t, Config{Mode: ModeStaged, StagingBytes: mib, IO: aio.Config{Cache: aio.CacheBuffered}}), testkit.Random(1, 64*kib)
	from, to := open(t, h, testkit.File(t, data)), open(t, h, testkit.File(t, nil))
	src, dst, writing, reading := upload(t, h, filler(mib/2)), upload(t, h, filler(len(data))), newStream(t, h), newStream(t, h)
	release := holdWrites(to)
	wrote := writing.StartWrite(t.Context(), to, src, 0)
	moves(t, reading.StartRead(t.Context(), from, dst, 0), len(data))
	release()
	moves(t, wrote, mib/2)
	holds(t, dst, data)
}
