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
	limit int // of leases

	mu   sync.Mutex
	lent []lease // in order of start
	// Whoever makes room serves these. If each woke the next, every lease would cost a thread's waking, one after another.
	waiting []*waiter
}

// A lease is n bytes of an arena. It may be empty, and then only counts against the limit.
type lease struct{ start, n int }

type waiter struct {
	n       int
	granted chan lease
}

func newArena(size, limit int) *arena { return &arena{size: size, limit: limit} }

// reserve waits for n bytes that are aligned for any disk.
func (a *arena) reserve(ctx context.Context, n int) (lease, error) {
	if ctx.Err() != nil {
		return lease{}, track.Cancelled(ctx)
	}
	w := &waiter{n, make(chan lease, 1)}
	a.mu.Lock()
	a.waiting = append(a.waiting, w)
	a.serve()
	a.mu.Unlock()
	select {
	case l := <-w.granted:
		return l, nil
	case <-ctx.Done():
		a.withdraw(w)
		return lease{}, track.Cancelled(ctx)
	}
}

func (a *arena) withdraw(w *waiter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.Index(a.waiting, w); i >= 0 {
		a.waiting = slices.Delete(a.waiting, i, i+1)
	} else {
		a.takeBack(<-w.granted)
	}
	a.serve()
}

// reserveNow is reserve, unless that would wait.
func (a *arena) reserveNow(n int) (lease, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) > 0 {
		return lease{}, false
	}
	return a.lend(n)
}

func (a *arena) release(l lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.takeBack(l)
	a.serve()
}

func (a *arena) serve() {
	for len(a.waiting) > 0 {
		l, ok := a.lend(a.waiting[0].n)
		if !ok {
			return
		}
		a.waiting[0].granted <- l
		a.waiting = slices.Delete(a.waiting, 0, 1)
	}
}

func (a *arena) lend(n int) (lease, bool) {
	n = (n + hostmem.MaxAlign - 1) &^ (hostmem.MaxAlign - 1)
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

func (a *arena) takeBack(l lease) {
	i := slices.Index(a.lent, l)
	a.lent = slices.Delete(a.lent, i, i+1)
}
