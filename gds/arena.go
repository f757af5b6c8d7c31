package gds

import (
	"context"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

// maxLeases bounds the transfers that wait on streams, each of which holds a thread.
const maxLeases = 128

// An arena lends out parts of one pinned block, first come, first served.
type arena struct {
	size  int
	limit int           // of leases
	first chan struct{} // held by the caller at the head of the line
	freed chan struct{} // wakes that caller

	mu   sync.Mutex
	lent []lease // in order of start
}

// A lease is n bytes of an arena. It may be empty, and then only counts against the limit.
type lease struct{ start, n int }

func newArena(size, limit int) *arena {
	return &arena{size: size, limit: limit, first: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
}

// reserve waits for n bytes that are aligned for any disk.
func (a *arena) reserve(ctx context.Context, n int) (lease, error) {
	if ctx.Err() != nil {
		return lease{}, track.Cancelled(ctx)
	}
	select {
	case a.first <- struct{}{}:
		defer func() { <-a.first }()
	case <-ctx.Done():
		return lease{}, track.Cancelled(ctx)
	}
	for {
		if l, ok := a.tryReserve(n); ok {
			return l, nil
		}
		select {
		case <-a.freed:
		case <-ctx.Done():
			return lease{}, track.Cancelled(ctx)
		}
	}
}

// reserveNow is reserve, unless that would wait.
func (a *arena) reserveNow(n int) (lease, bool) {
	select {
	case a.first <- struct{}{}:
		defer func() { <-a.first }()
		return a.tryReserve(n)
	default:
		return lease{}, false
	}
}

func (a *arena) tryReserve(n int) (lease, bool) {
	n = (n + hostmem.MaxAlign - 1) &^ (hostmem.MaxAlign - 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	l, i := lease{n: n}, 0
	for ; i < len(a.lent) && l.start+n > a.lent[i].start; i++ {
		l.start = a.lent[i].start + a.lent[i].n
	}
	if l.start+n > a.size || len(a.lent) == a.limit {
		return lease{}, false
	}
	a.lent = slices.Insert(a.lent, i, l)
	return l, true
}

func (a *arena) release(l lease) {
	a.mu.Lock()
	i := slices.Index(a.lent, l)
	a.lent = slices.Delete(a.lent, i, i+1)
	a.mu.Unlock()
	select {
	case a.freed <- struct{}{}:
	default:
	}
}
