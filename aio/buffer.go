package aio

import (
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Buffer is Go memory that is aligned for direct I/O on any disk. It outlives its handle.
type Buffer struct {
	mu      sync.Mutex
	data    []byte // nil once freed
	lock    *pageLock
	cleanup runtime.Cleanup
}

type pageLock struct {
	data   []byte
	pinned *atomic.Int64
}

// Alloc returns a zeroed buffer of n bytes, locked in RAM if the memlock limit allows. One that is not
// locked works all the same.
func (h *Handle) Alloc(n int) (*Buffer, error) {
	b, err := &Buffer{}, track.ErrHandleClosed
	if !h.ledger.Closed() {
		b.data, err = hostmem.Alloc(int64(n))
	}
	if err != nil {
		return nil, fmt.Errorf("aio: allocate %d bytes: %w", n, err)
	}
	if n > 0 && hostmem.Lock(b.data) == nil {
		b.lock = &pageLock{b.data, &h.ledger.Counters.Pinned}
		b.lock.pinned.Add(int64(n))
		// Pages that went back to the Go heap still locked would never be unlocked.
		b.cleanup = runtime.AddCleanup(b, func(l *pageLock) { _ = l.unlock() }, b.lock)
	}
	return b, nil
}

func (l *pageLock) unlock() error {
	l.pinned.Add(-int64(len(l.data)))
	return hostmem.Unlock(l.data)
}

// Bytes returns the memory, or nil after Free.
func (b *Buffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
}

// Locked reports whether the memory is locked in RAM.
func (b *Buffer) Locked() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lock != nil
}

// Free unlocks the memory and leaves it to the garbage collector, so slices of it that are still in
// use stay valid.
func (b *Buffer) Free() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return fmt.Errorf("aio: free: the buffer is freed already: %w", fs.ErrClosed)
	}
	lock := b.lock
	b.data, b.lock = nil, nil
	if lock == nil {
		return nil
	}
	b.cleanup.Stop()
	if err := lock.unlock(); err != nil {
		return fmt.Errorf("aio: free: %w", err)
	}
	return nil
}
