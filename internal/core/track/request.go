package track

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/route"
)

// An Extent is one range of a request, and its outcome.
type Extent struct {
	File     *File // nil in a copy between memories, or if Refuse was called
	Off, Len int64 // Len is of the packed bytes
	Spacing  Spacing
	Shared   bool // other processes read its pages too

	stopped atomic.Bool // no more of it need be issued
	n       int64       // when err is set, the bytes before the first failure
	err     error
}

// Refuse fails an extent before its request begins.
func (e *Extent) Refuse(err error) {
	if e.err == nil {
		e.err = err
		e.stopped.Store(true)
	}
}

// Stopped reports whether the extent has been refused or has failed.
func (e *Extent) Stopped() bool { return e.stopped.Load() }

func (e *Extent) fetched() bool { return e.File != nil && e.File.Fetched }

// queued reports whether the rest of the extent is work for a Queue.
func (e *Extent) queued() bool { return !e.Stopped() && !e.fetched() }

// A Result has the fields of aio.Result, and converts to it.
type Result struct {
	N   int64
	Err error
}

// Spec describes a request to Begin.
type Spec struct {
	Write     bool
	Blocking  bool    // the caller waits at once, so the handle's Wait neither counts nor reports it
	Copy      bool    // between memories: there are no files
	Successor *Ledger // if set, takes the request when this ledger is closed
	// JoinNeighbours lets a batch with OneRead hold several extents.
	JoinNeighbours bool
	Extents        []Extent
	// Extras has one for each extent, or is nil. The extents of a write that has them are joined where they follow each
	// other, as the tensors of a file do.
	Extras  []Extra
	Finally func() // runs when nothing touches the buffers any more, before the request is done
}

// A Request is done when its last hold is released. Begin gives the first hold to its caller.
type Request struct {
	Write   bool
	Extents []Extent
	Extras  []Extra // by extent, or nil
	Context context.Context
	Bytes   int64 // in the extents that were not refused
	Fetched bool  // one of its files is a source

	ledger         *Ledger
	files          []*File
	finally        func()
	blocking       bool
	copying        bool
	joinNeighbours bool
	holds          atomic.Int64
	progress       atomic.Int64
	done           chan struct{}

	issued    atomic.Bool // some of it has gone to whoever moves the bytes
	declined  bool        // as a whole, for misuse and not for a failure
	collected atomic.Bool
	admitted  bool
	entry     *list.Element // these two under ledger.mu
	failedIn  *failures

	mu    sync.Mutex // guards tally and the extents' outcomes
	tally route.Tally
	n     int64
	err   error
}

// Begin enters a request, waiting while the handle has its fill of them. An extent that cannot run,
// for whatever reason, comes back stopped.
func (l *Ledger) Begin(ctx context.Context, spec Spec) *Request {
	r := &Request{
		Write: spec.Write, Extents: spec.Extents, Extras: spec.Extras, Context: ctx,
		ledger: l, finally: spec.Finally, blocking: spec.Blocking, copying: spec.Copy,
		joinNeighbours: spec.JoinNeighbours, done: make(chan struct{}),
	}
	r.holds.Store(1)
	r.collected.Store(spec.Blocking)
	refusal := l.admit(ctx, r.Write)
	r.admitted = refusal == nil

	l.mu.Lock()
	if next := spec.Successor; l.closed && next != nil {
		l.mu.Unlock()
		if r.admitted {
			<-l.slots(r.Write)
		}
		spec.Successor = nil
		return next.Begin(ctx, spec)
	}
	defer l.mu.Unlock()
	if l.closed {
		refusal = ErrHandleClosed
	}
	if refusal != nil && len(r.Extents) == 0 {
		r.err = fmt.Errorf("%s: %s: %w", l.pkg, opName(r.Write), refusal)
	}
	l.begun++
	for i := range r.Extents {
		e := &r.Extents[i]
		if refusal != nil {
			e.Refuse(refusal)
		} else if err := r.check(e); err != nil {
			e.Refuse(err)
		} else if !e.Stopped() {
			r.Bytes += e.Len
		}
		if e.File != nil && e.File.ledger == l && e.File.lastRequest != l.begun {
			e.File.lastRequest = l.begun
			r.files = append(r.files, e.File)
			r.Fetched = r.Fetched || e.File.Fetched
		}
	}
	if refusal == nil {
		r.entry = l.pending.PushBack(r)
	}
	return r
}

func (r *Request) check(e *Extent) error {
	switch {
	case r.copying:
		return nil
	case e.File == nil:
		return fmt.Errorf("the range has no file: %w", fs.ErrInvalid)
	case e.File.ledger != r.ledger:
		return fmt.Errorf("the file belongs to another handle: %w", fs.ErrInvalid)
	case e.File.closed.Load():
		return fs.ErrClosed
	}
	return e.File.Check(r.Write, e.Off, e.Spacing.Span(e.Len))
}

// maxEnd leaves room to round the end of a transfer up without overflow.
const maxEnd = math.MaxInt64 - 1<<31

// Check reports what is wrong with a transfer of n bytes at off, if anything.
func (f *File) Check(write bool, off, n int64) error {
	switch {
	case off < 0:
		return fmt.Errorf("the offset is negative: %w", fs.ErrInvalid)
	case off > maxEnd-n:
		return fmt.Errorf("the range ends beyond the largest offset: %w", fs.ErrInvalid)
	case write && !f.Writable:
		return fmt.Errorf("the file is not open for writing: %w", syscall.EBADF)
	case !write && !f.Readable:
		return fmt.Errorf("the file is not open for reading: %w", syscall.EBADF)
	}
	return nil
}

// A Piece is the part of extent Index that starts Pos bytes into it.
type Piece struct {
	Index    int
	Pos, Len int64
}

// Hold keeps the request from being done until a matching Release.
func (r *Request) Hold() { r.holds.Add(1) }

// Accepted reports whether the handle took the request. If not, all of it has failed. Only the caller of
// Begin may ask, before it gives up its hold.
func (r *Request) Accepted() bool { return r.entry != nil }

// Issue notes that the request may from now on touch its files.
func (r *Request) Issue() { r.issued.Store(true) }

// Decline fails all of a request of which nothing has been issued.
func (r *Request) Decline(err error) {
	r.declined = errors.Is(err, fs.ErrInvalid)
	for i := range r.Extents {
		r.Extents[i].Refuse(err)
	}
	if len(r.Extents) == 0 && r.err == nil {
		r.err = fmt.Errorf("%s: %s: %w", r.ledger.pkg, opName(r.Write), err)
	}
}

// Record notes that the first n bytes of p moved, and why the rest did not.
func (r *Request) Record(p Piece, n int64, err error) {
	r.progress.Add(n)
	if err == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := &r.Extents[p.Index]
	if at := p.Pos + n; e.err == nil || at < e.n {
		e.n, e.err = at, err
	}
	e.stopped.Store(true)
}

// FailedBefore reports whether p is beyond a failure of its extent.
func (r *Request) FailedBefore(p Piece) bool {
	e := &r.Extents[p.Index]
	if !e.Stopped() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return e.n <= p.Pos
}

// Release drops a hold, and adds t, which may be nil, to the request's route.
func (r *Request) Release(t *route.Tally) {
	if t != nil {
		r.mu.Lock()
		r.tally.Add(t)
		r.mu.Unlock()
	}
	if r.holds.Add(-1) == 0 {
		r.finish()
	}
}

func (r *Request) finish() {
	failed := r.err != nil
	for i := range r.Extents {
		e := &r.Extents[i]
		switch {
		case e.err == nil:
			e.n = e.Len
		case e.File != nil:
			e.err = r.failure(e)
		case r.copying:
			e.err = fmt.Errorf("%s: copy: %w", r.ledger.pkg, e.err)
		default:
			e.err = fmt.Errorf("%s: %s: range %d: %w", r.ledger.pkg, opName(r.Write), i, e.err)
		}
		r.n += e.n
		// A real failure outranks an end of file, which callers often let pass.
		if e.err != nil && !errors.Is(e.err, io.EOF) && !failed {
			r.err, failed = e.err, true
		} else if r.err == nil {
			r.err = e.err
		}
	}
	if r.finally != nil {
		r.finally()
		r.finally = nil
	}
	if !r.copying {
		r.ledger.Counters.Count(r.Write, r.n, failed, &r.tally)
	}
	r.ledger.retire(r)
}

// failure describes the error of e. Sync forgets a write that was called off before it began.
func (r *Request) failure(e *Extent) error {
	calledOff := r.declined || r.Context == nil || errors.Is(e.err, r.Context.Err())
	if calledOff && !r.issued.Load() {
		return e.File.describe(r.Write, e.FileOffset(e.n), e.err)
	}
	return e.File.Failed(r.Write, e.FileOffset(e.n), e.err)
}

// Done is closed when the request is done.
func (r *Request) Done() <-chan struct{} { return r.done }

// Wait returns the sum of the extents' counts and the first of their errors, which it collects.
func (r *Request) Wait() (int64, error) {
	r.collected.Store(true)
	<-r.done
	if r.err != nil {
		r.ledger.collect(r)
	}
	return r.n, r.err
}

// WaitAt is Wait for a ReadAt, whose callers compare the error with io.EOF itself.
func (r *Request) WaitAt() (int64, error) {
	n, err := r.Wait()
	if errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return n, err
}

// Results waits for r, and returns the outcome of each extent.
func Results[R ~struct {
	N   int64
	Err error
}](r *Request) []R {
	_, _ = r.Wait() // the error is among the results
	all := make([]R, len(r.Extents))
	for i := range all {
		all[i] = R(Result{r.Extents[i].n, r.Extents[i].err})
	}
	return all
}

// Progress returns the bytes moved so far.
func (r *Request) Progress() int64 { return r.progress.Load() }

// Tally returns the route so far.
func (r *Request) Tally() route.Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}
