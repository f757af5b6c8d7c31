// Package track keeps the books of a handle: its open files, its pending requests, their results, and
// the order in which workers take their pieces. It moves no bytes, and serves aio and gds alike.
package track

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/route"
)

// maxUncollected bounds the failed requests that are kept for Wait. Further ones are only counted.
const maxUncollected = 1024

// A Ledger records the files and requests of one handle.
type Ledger struct {
	Counters route.Counters

	pkg string // starts every error
	// These hold a token for each pending request. They are apart so that no read waits for room among writes.
	reads, writes chan struct{}
	closing       chan struct{}
	open          sync.WaitGroup // files not yet released

	mu        sync.Mutex
	closed    bool
	files     map[*File]struct{}
	pending   list.List // of *Request
	begun     uint64    // requests, which numbers them
	completed int
	failed    *failures
}

// failures are the failed requests that nobody has collected since the last Wait.
type failures struct {
	kept     []*Request
	surplus  int   // those that did not fit in kept
	overflow error // the first of those
}

// NewLedger returns the ledger of a handle of package pkg.
func NewLedger(pkg string, maxPending int) *Ledger {
	return &Ledger{
		pkg:     pkg,
		reads:   make(chan struct{}, maxPending),
		writes:  make(chan struct{}, maxPending),
		closing: make(chan struct{}),
		files:   map[*File]struct{}{},
		failed:  &failures{},
	}
}

// ErrHandleClosed is the cause of any operation on a closed handle.
var ErrHandleClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string { return "the handle is closed" }
func (closedError) Unwrap() error { return fs.ErrClosed }

// Closed reports whether Close has been called.
func (l *Ledger) Closed() bool {
	select {
	case <-l.closing:
		return true
	default:
		return false
	}
}

// PathError names the package, the operation and the file.
func (l *Ledger) PathError(op, name string, err error) error {
	return &fs.PathError{Op: l.pkg + ": " + op, Path: name, Err: err}
}

func (l *Ledger) slots(write bool) chan struct{} {
	if write {
		return l.writes
	}
	return l.reads
}

// admit waits for room for one more request.
func (l *Ledger) admit(ctx context.Context, write bool) error {
	if ctx == nil {
		return nilctx.Err
	}
	if ctx.Err() != nil {
		return Cancelled(ctx)
	}
	select {
	case l.slots(write) <- struct{}{}:
		return nil
	default:
	}
	select {
	case l.slots(write) <- struct{}{}:
		return nil
	case <-ctx.Done():
		return Cancelled(ctx)
	case <-l.closing:
		return ErrHandleClosed
	}
}

// Cancelled returns why ctx ended, as an error that matches both ctx.Err and the cause.
func Cancelled(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}

// retire moves a finished request from the pending ones to the completed ones.
func (l *Ledger) retire(r *Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.entry != nil {
		l.pending.Remove(r.entry)
	}
	if r.admitted {
		<-l.slots(r.Write)
	}
	if !r.blocking {
		l.completed++
	}
	if r.err != nil && !r.collected.Load() {
		r.failedIn = l.failed
		if len(l.failed.kept) < maxUncollected {
			l.failed.kept = append(l.failed.kept, r)
		} else if l.failed.surplus++; l.failed.surplus == 1 {
			l.failed.overflow = r.err
		}
	}
	// Under the lock, so that whoever misses r among the pending ones also sees it done.
	close(r.done)
}

// collect takes a failed request off the list that Wait reports from.
func (l *Ledger) collect(r *Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	in := r.failedIn
	if in == nil {
		return
	}
	r.failedIn = nil
	if i := slices.Index(in.kept, r); i >= 0 {
		in.kept = slices.Delete(in.kept, i, i+1)
	} else {
		in.surplus--
	}
}

// await waits for the requests that are pending now and that match.
func (l *Ledger) await(match func(*Request) bool) {
	var waits []chan struct{}
	l.mu.Lock()
	for e := l.pending.Front(); e != nil; e = e.Next() {
		if r := e.Value.(*Request); match(r) {
			waits = append(waits, r.done)
		}
	}
	l.mu.Unlock()
	for _, done := range waits {
		<-done
	}
}

// Wait waits for the requests started so far. It returns how many have finished since the last Wait,
// and the first error among them that nobody collected.
func (l *Ledger) Wait() (completed int, err error) {
	l.await(func(*Request) bool { return true })
	l.mu.Lock()
	defer l.mu.Unlock()
	completed, l.completed = l.completed, 0
	count := len(l.failed.kept) + l.failed.surplus
	if count == 0 {
		return completed, nil
	}
	err = l.failed.overflow
	if len(l.failed.kept) > 0 {
		err = l.failed.kept[0].err
	}
	l.failed = &failures{}
	if count > 1 {
		err = fmt.Errorf("%w (%d more failed)", err, count-1)
	}
	return completed, err
}

// Stats reads the handle's counters.
func (l *Ledger) Stats() route.Stats {
	s := l.Counters.Snapshot()
	s.InFlight = int64(len(l.reads) + len(l.writes))
	return s
}

// Close refuses new work, waits for what is pending, releases the open files and then calls release.
func (l *Ledger) Close(release func() error) error {
	l.Counters.FlushLog()
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return fmt.Errorf("%s: close: %w", l.pkg, ErrHandleClosed)
	}
	l.closed = true
	close(l.closing)
	files := slices.Collect(maps.Keys(l.files))
	l.mu.Unlock()

	_, err := l.Wait()
	for _, f := range files {
		if f.markClosed() {
			err = errors.Join(err, f.finish())
		}
	}
	l.open.Wait()
	return errors.Join(err, release())
}
