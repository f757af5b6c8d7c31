package hostio

import (
	"os"
	"time"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	// Less than this is read sooner than it is mapped.
	minMappedBytes = 64 << 10
	// Mapping a cached page takes microseconds, and no disk reads a huge page in this time.
	diskWait = 100 * time.Microsecond
)

// inHugePage returns the offset of the next byte, and how much of the transfer's span from there on is in the same huge
// page of the file. The page cache loads and maps such a page as one.
func (t *Transfer) inHugePage() (off, n int64) {
	off = t.Off + t.Spacing.Distance(int64(t.N))
	return off, min(t.end()-off, pagecache.HugeBytes-off%pagecache.HugeBytes)
}

// fills reports whether the transfer is to leave its bytes in the page cache.
func (t *Transfer) fills() bool {
	f := t.File
	return !t.Fill.Empty() && (f.mode == CacheBuffered || f.mode == CacheAuto && (t.Shared || f.worthCaching()))
}

// mayLoadHuge reports whether all of the huge page at off is wanted in the page cache. One that reaches further would have
// bytes that nobody needs, or that other ranks read past the cache.
func (t *Transfer) mayLoadHuge(off int64) bool {
	var wanted track.Stretch
	if t.fills() {
		wanted = t.Fill
	} else if t.Spacing.Strided() {
		wanted = track.Stretch{Off: t.Off, End: t.end()}
	}
	start := off - off%pagecache.HugeBytes
	return start >= wanted.Off && start+pagecache.HugeBytes <= wanted.End && !t.File.Remote()
}

// planMapped chooses a copy out of the mapped file, if that is worth a try. It takes less CPU than a read, and skips the
// gaps between rows.
func (t *Transfer) planMapped() bool {
	f := t.File
	if wanted := t.Spacing.Strided() || t.Map && !f.Remote(); !wanted || t.Write || t.wideGaps() || f.mode == CacheDirect {
		return false
	}
	off, n := t.inHugePage()
	if off < t.unmappedUntil || t.end()-t.Off <= minMappedBytes && !t.mayLoadHuge(off) {
		return false
	}
	t.step = step{op: engine.Op{Off: off}, mapped: true, want: int(n)}
	return true
}

// runMapped gives the step's bytes to take, which returns how many of Buf it has filled. If they are not in the page
// cache or it fails, it leaves them to reads, which also find the cause.
func (t *Transfer) runMapped(take func(from []byte) int) {
	f, off, n := t.File, t.step.op.Off, int64(t.step.want)
	t.unmappedUntil = off + n
	if f.Present(off, n) < n {
		return
	}
	if t.mayLoadHuge(off) {
		began := time.Now()
		f.Cache.LoadHuge(off-off%pagecache.HugeBytes, f.sizeSeen.Load())
		t.Filled = t.Filled || time.Since(began) > diskWait
	}
	var taken int
	if !f.Cache.Visit(off, n, f.sizeSeen.Load(), func(from []byte) { taken = take(from) }) {
		return
	}
	if f.mode == CacheAuto && !t.Shared && f.Cache.Sampled() {
		t.Tally.Note(noteSampled)
	}
	t.advance(taken, route.Threads)
	if t.finished() {
		t.bounce.release()
	}
}

// RunMapped does as much of the start of a plain range as it can through the mapping. In place of a copy into Buf[N:], it
// calls take with those bytes in the page cache.
func (t *Transfer) RunMapped(take func(from []byte)) {
	for !t.finished() && t.planMapped() {
		t.runMapped(func(from []byte) int {
			take(from)
			return len(from)
		})
	}
}

// CachedBytes returns about how many of a file's size bytes are in the page cache, or false if the kernel will not say. It turns
// off the file's read-ahead, as asking may load a page.
func CachedBytes(f *os.File, size int64) (cached int64, known bool) {
	fd := int(f.Fd())
	setReadAhead(fd, false)
	return pagecache.New(fd).CachedBytes(size)
}
