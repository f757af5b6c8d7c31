package track

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
)

// A File is an open file as the ledger sees it.
type File struct {
	Name               string
	Readable, Writable bool
	Align              int64 // requests are cut at multiples of this, a power of two
	Fetched            bool  // it is a source, whose extents a Queue leaves alone

	ledger      *Ledger
	release     func() error
	lastRequest uint64       // the number of the latest that names it; under ledger.mu
	closed      atomic.Bool  // set under ledger.mu
	use         sync.RWMutex // shared by operations that are not requests, to hold off release
	syncing     sync.Mutex
	lost        atomic.Pointer[error] // the first write or sync that failed
}

// Register enters f in the ledger, which calls release once f is closed and idle. If the handle is
// closed, that is at once.
func (l *Ledger) Register(f *File, release func() error) error {
	f.ledger, f.release = l, release
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.files[f] = struct{}{}
		l.open.Add(1)
	}
	l.mu.Unlock()
	if closed {
		return errors.Join(l.PathError("open", f.Name, ErrHandleClosed), release())
	}
	return nil
}

// Acquire keeps the file open until Release, and reports false if it is closed already.
func (f *File) Acquire() bool {
	f.use.RLock()
	if f.closed.Load() {
		f.use.RUnlock()
		return false
	}
	return true
}

// Release ends an Acquire.
func (f *File) Release() { f.use.RUnlock() }

// Do runs op with the file held open, and names the operation and the file in its error.
func (f *File) Do(name string, op func() error) error {
	if !f.Acquire() {
		return f.ledger.PathError(name, f.Name, fs.ErrClosed)
	}
	defer f.Release()
	if err := op(); err != nil {
		return f.ledger.PathError(name, f.Name, err)
	}
	return nil
}

// Failed describes a transfer that stopped at off. A failed write is remembered for Sync.
func (f *File) Failed(write bool, off int64, cause error) error {
	err := f.describe(write, off, cause)
	if write {
		f.lost.CompareAndSwap(nil, &err)
	}
	return err
}

func (f *File) describe(write bool, off int64, cause error) error {
	return f.ledger.PathError(opName(write), f.Name, fmt.Errorf("at offset %d: %w", off, cause))
}

// Sync waits for the writes started so far, then calls flush. Once a write or a flush has failed, it
// always fails: the kernel reports a lost page only once, and the page stays lost.
func (f *File) Sync(flush func() error) error {
	f.ledger.await(func(r *Request) bool { return r.Write && slices.Contains(r.files, f) })
	return f.Do("sync", func() error {
		f.syncing.Lock()
		defer f.syncing.Unlock()
		if err := flush(); err != nil {
			f.lost.CompareAndSwap(nil, &err)
			return err
		}
		if lost := f.lost.Load(); lost != nil {
			return fmt.Errorf("an earlier write or sync failed: %w", *lost)
		}
		return nil
	})
}

// Close waits for the file's requests and releases it. It also reports the first failure on this file
// that nobody has collected, and leaves that failure for the handle's Wait.
func (f *File) Close() error {
	if !f.markClosed() {
		return f.ledger.PathError("close", f.Name, fs.ErrClosed)
	}
	err := f.finish()
	return errors.Join(f.uncollected(), err)
}

func (f *File) markClosed() (first bool) {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	delete(f.ledger.files, f)
	return !f.closed.Swap(true)
}

// AwaitRequests waits for the file's requests that have been started so far.
func (f *File) AwaitRequests() {
	f.ledger.await(func(r *Request) bool { return slices.Contains(r.files, f) })
}

func (f *File) finish() error {
	defer f.ledger.open.Done()
	f.AwaitRequests()
	f.use.Lock()
	defer f.use.Unlock()
	if err := f.release(); err != nil {
		return f.ledger.PathError("close", f.Name, err)
	}
	return nil
}

func (f *File) uncollected() error {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	for _, r := range f.ledger.failed.kept {
		for i := range r.Extents {
			if e := &r.Extents[i]; e.File == f && e.err != nil {
				return e.err
			}
		}
	}
	return nil
}

func opName(write bool) string {
	if write {
		return "write"
	}
	return "read"
}
