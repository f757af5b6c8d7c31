package hostio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A File has two descriptors, because O_DIRECT belongs to the open file and not to the call.
type File struct {
	track.File
	Cache *pagecache.Map

	system    *System
	mode      CacheMode
	buffered  engine.Descriptor
	direct    engine.Descriptor // its File is nil if there is none
	align     Alignment
	refusal   atomic.Pointer[route.Fallback] // set once direct I/O has been given up
	turnstile *turnstile                     // nil for a file that is not written
	storage   storage
	reader    chan struct{} // full while a lane reads an InOrder file. Unlike a mutex, it serves the longest waiter first
	readAhead sync.Once
	// worthCaching reports whether a later load would gain from finding the file in the page cache.
	worthCaching func() bool
	sizeSeen     atomic.Int64
	folder       string // where the file may have been created; cleared once that is durable
	isDevice     bool
	truncate     bool // O_TRUNC, which Register carries out
}

// Alignment is what direct I/O needs, in bytes. All are powers of two.
type Alignment struct {
	Memory int64
	Read   int64
	Write  int64 // whole pages and blocks, so that none is ever written both direct and buffered
}

func (f *File) giveUpDirect(err error) {
	why := &route.Fallback{Reason: route.DirectRefused, Detail: fmt.Sprintf("O_DIRECT on %s: %v", f.Name, cause(err))}
	if f.refusal.CompareAndSwap(nil, why) && f.direct.File != nil {
		f.resumeReadAhead()
	}
}

// resumeReadAhead is for a file whose cold reads turn out to go through the page cache.
func (f *File) resumeReadAhead() { f.readAhead.Do(func() { setReadAhead(f.buffered.FD, true) }) }

// Descriptor returns the direct descriptor if there is one, and the buffered one otherwise.
func (f *File) Descriptor() (fd int, direct bool) {
	if f.direct.File != nil {
		return f.direct.FD, true
	}
	return f.buffered.FD, false
}

// Size returns the file's length.
func (f *File) Size() (size int64, err error) {
	err = f.Do("stat", func() error {
		size, err = f.SizeHeld()
		return err
	})
	return size, err
}

// SizeHeld is Size for a caller that holds the file open.
func (f *File) SizeHeld() (int64, error) {
	if f.isDevice {
		return deviceSize(f.buffered)
	}
	info, err := f.buffered.File.Stat()
	if err != nil {
		return 0, cause(err)
	}
	return info.Size(), nil
}

// Present returns how many of the n bytes at off are before the end of the file. It asks the kernel
// only if they reach past the size that it saw last.
func (f *File) Present(off, n int64) int64 {
	size := f.sizeSeen.Load()
	if off+n > size {
		var err error
		if size, err = f.SizeHeld(); err != nil {
			return n // the read will meet the error too
		}
		f.sizeSeen.Store(size)
	}
	return min(n, max(size-off, 0))
}

// ReadHot reports whether it could fill p from the page cache at once, in a file where that is usual.
// If not, the read has to be made in the ordinary way, which also explains what is wrong.
func (f *File) ReadHot(p []byte, off int64) bool {
	if !f.Cache.Hot(len(p)) || off < 0 || !f.Acquire() {
		return false
	}
	n := f.Cache.ReadHot(p, off)
	f.Release()
	return n == len(p)
}

// WriteAlign returns the unit of writes that share no block or page with their neighbours.
func (f *File) WriteAlign() int64 { return f.align.Write }

// WriteViaGPU runs write, in which cuFile writes f directly, while no buffered write runs.
func (f *File) WriteViaGPU(write func()) { f.turnstile.runViaGPU(write) }

// Sync waits for earlier writes and makes them durable.
func (f *File) Sync() error {
	return f.File.Sync(func() error {
		if err := f.system.Flush(f.buffered.File); err != nil || f.folder == "" {
			return cause(err)
		}
		// A file's own sync need not cover its name. A folder that has moved, or that the caller may write
		// but not read, cannot be synced from here.
		err := f.system.Folders.SyncDir(f.folder)
		if f.folder = ""; errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// Reserve allocates the blocks of a long write in advance: ext4 and XFS run direct writes that extend
// a file one at a time. If it fails, the writes meet the same error and report it with its offset.
func (f *File) Reserve(off, n int64) {
	if f.direct.File != nil && !f.isDevice && f.Present(off, n) < n {
		preallocate(f.buffered.FD, off, n)
	}
}

func (f *File) closeDescriptors() error {
	if f.turnstile != nil {
		f.turnstile.leave()
	}
	err := errors.Join(f.Cache.Close(), cause(f.buffered.File.Close()))
	if f.direct.File != nil {
		err = errors.Join(err, cause(f.direct.File.Close()))
	}
	return err
}

// Preallocate is Reserve for a new file that is to have size bytes.
func Preallocate(f *os.File, size int64) { preallocate(describe(f).FD, 0, size) }
