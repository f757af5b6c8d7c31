package cufile

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/cufileio"
)

// maxStatusWait is how long Status keeps Cancel waiting.
const maxStatusWait = 20 * time.Millisecond

// A Batch runs many transfers at once. They are in flight from Submit until Status has reported them
// or Cancel has returned.
type Batch struct {
	resource
	driver   *Driver
	capacity int
	compat   bool // even registered memory may go through bounce buffers

	mu      sync.Mutex
	raw     raw.Batch  // nil after a cancel, until the next Submit
	calls   *callBatch // if set, it has the pending entries in the place of raw
	pending map[int]*batched
	empty   []Event // of entries with nothing to move, which cuFile is not given
}

type batched struct {
	*transfer
	bounces int
}

// An Event is the end of one entry of a batch.
type Event struct {
	Index int // among the entries given to Submit
	Bytes int64
	Err   error // [io.EOF] for a read that met the end of its file
}

// NewBatch sets up a batch for capacity entries, at most [Properties].MaxBatchEntries.
func (d *Driver) NewBatch(capacity int) (*Batch, error) {
	return query(d, "set up a batch", func() (*Batch, error) {
		p, err := d.lib.Properties()
		if err != nil {
			return nil, err
		}
		if capacity < 1 || capacity > p.MaxBatchEntries {
			return nil, invalid("%d entries is outside cuFile's limits of 1 to %d", capacity, p.MaxBatchEntries)
		}
		b := &Batch{driver: d, capacity: capacity, compat: p.AllowCompat, pending: map[int]*batched{}}
		if b.raw, err = d.lib.NewBatch(capacity); err != nil {
			return nil, err
		}
		b.what, b.free = "batch", func() error { b.tearDown(); return nil }
		d.own(&b.resource)
		return b, nil
	})
}

// do runs f alone, with the context current, unless the batch is destroyed.
func (b *Batch) do(op string, f func() error) error {
	if b == nil || b.driver == nil {
		return failed(op, unmade("batch"))
	}
	if err := b.enter(); err != nil {
		return failed(op, err)
	}
	defer b.leave()
	b.mu.Lock()
	defer b.mu.Unlock()
	return failed(op, b.driver.run(f))
}

// Submit starts the entries, once those before have ended. After an error none is in flight.
//
// Each MiB of an entry, or part of one, counts for one of cuFile's 64 bounce buffers, unless it is
// registered GPU memory and compatibility mode is off. More than that in all batches together, or more
// entries than the capacity, is [CodeBatchFull]. Package gds splits a request of any size.
//
// Unless every entry for GPU memory is aligned to 4096, at most 1 MiB and of a file with O_DIRECT, the entries
// run as parallel blocking calls. cuFile would give them to threads that ruin any CUDA graph capture.
func (b *Batch) Submit(entries []Entry) error {
	return b.do("submit a batch", func() error {
		if left := b.left(); left > 0 || len(entries) > b.capacity {
			return fmt.Errorf("%d entries for a batch of %d, with %d in flight: %w", len(entries), b.capacity, left, CodeBatchFull)
		}
		b.calls = nil
		list, err := b.admit(entries)
		if err == nil && !b.inline(list) {
			b.startCalls(list)
			return nil
		}
		if err == nil && b.raw == nil {
			b.raw, err = b.driver.lib.NewBatch(b.capacity)
		}
		if err != nil {
			b.dropAll()
			return err
		}
		if err := b.raw.Submit(list); err != nil {
			return errors.Join(err, b.abandon())
		}
		return nil
	})
}

// inline reports whether cuFile would run all the GPU's entries without threads of its own.
func (b *Batch) inline(list []raw.BatchEntry) bool {
	return !slices.ContainsFunc(list, func(e raw.BatchEntry) bool {
		t := b.pending[int(e.Tag)]
		return len(t.partialBlocks()) > 0 || !t.Host && !cufileio.BatchesInline(e, t.entry.File.direct)
	})
}

func (b *Batch) startCalls(list []raw.BatchEntry) {
	transfers := make([]transfer, len(list))
	for i, e := range list {
		t := b.pending[int(e.Tag)]
		transfers[i] = transfer{Transfer: t.Transfer, entry: t.entry}
	}
	b.calls = b.driver.startCalls(transfers)
}

func (b *Batch) left() int { return len(b.pending) + len(b.empty) }

func (b *Batch) admit(entries []Entry) (list []raw.BatchEntry, err error) {
	for i, e := range entries {
		t, err := b.driver.begin(e)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i, err)
		}
		t.Tag = uint64(i)
		t.addressHostDirectly()
		rest := t.Rest()
		if rest.Size == 0 {
			t.End(0, nil)
			b.empty = append(b.empty, Event{Index: i, Err: t.outcome()})
			t.end()
			continue
		}
		if err := b.add(i, t); err != nil {
			t.end()
			return nil, err
		}
		list = append(list, rest)
	}
	return list, nil
}

func (b *Batch) add(index int, t *transfer) error {
	need := int(min((t.size-1)/cufileio.BounceBytes, cufileio.BounceBuffers)) + 1
	if !b.compat && t.view != nil && registered(t.view) {
		need = 0
	}
	process.Lock()
	defer process.Unlock()
	if !cufileio.TakeBounces(need) {
		return fmt.Errorf("entry %d: batches would need more than cuFile's %d bounce buffers of 1 MiB, and never end; "+
			"submit less at once: %w", index, cufileio.BounceBuffers, CodeBatchFull)
	}
	b.users++
	b.pending[index] = &batched{t, need}
	return nil
}

func (b *Batch) drop(index int) {
	t := b.pending[index]
	delete(b.pending, index)
	t.end()
	process.Lock()
	defer process.Unlock()
	cufileio.ReturnBounces(t.bounces)
	b.users--
}

func (b *Batch) dropAll() {
	for index := range b.pending {
		b.drop(index)
	}
	b.empty = nil
}

// Status waits until atLeast entries have ended, none is left, or timeout has passed, which is not an
// error. Each entry is reported once, in any order; so use the events even if there is an error.
func (b *Batch) Status(atLeast int, timeout time.Duration) (events []Event, err error) {
	const op = "get a batch's status"
	if atLeast < 0 || timeout < 0 {
		return nil, failed(op, invalid("at least %d events within %v", atLeast, timeout))
	}
	for start, more := time.Now(), true; more && err == nil; {
		err = b.do(op, func() (err error) {
			events, b.empty = append(events, b.empty...), nil
			wait := min(max(timeout-time.Since(start), 0), maxStatusWait)
			events, err = b.collect(events, len(events) < atLeast && wait > 0, wait)
			more = len(events) < atLeast && b.left() > 0 && time.Since(start) < timeout
			return err
		})
	}
	return events, err
}

func (b *Batch) collect(events []Event, block bool, wait time.Duration) ([]Event, error) {
	if len(b.pending) == 0 {
		return events, nil
	}
	atLeast := 0
	if block {
		atLeast = 1
	}
	ended := make([]raw.BatchEvent, len(b.pending))
	var n int
	var err error
	if b.calls != nil {
		n = b.calls.status(atLeast, ended, wait)
	} else {
		n, err = b.raw.Status(atLeast, ended, wait)
	}
	for _, e := range ended[:n] {
		if t := b.pending[int(e.Tag)]; t != nil {
			t.End(e.Bytes, e.Err)
			events = append(events, Event{Index: int(e.Tag), Bytes: t.N, Err: t.outcome()})
			b.drop(int(e.Tag))
		}
	}
	return events, err
}

// Cancel gives up the entries in flight, of which Status reports no more. Any of their bytes may have
// moved, but none moves after it has returned. The batch can be used again.
func (b *Batch) Cancel() error { return b.do("cancel a batch", b.abandon) }

// abandon destroys cuFile's batch too, as a cancel alone does not stop an entry that has begun.
func (b *Batch) abandon() (err error) {
	if b.calls != nil {
		b.calls.cancel()
	} else if len(b.pending) > 0 {
		err = b.raw.Cancel()
		b.tearDown()
	}
	b.dropAll()
	return err
}

func (b *Batch) tearDown() {
	if b.raw != nil {
		b.raw.Destroy()
		b.raw = nil
	}
}

// Destroy releases the batch. With entries in flight it fails with [syscall.EBUSY].
func (b *Batch) Destroy() error {
	if b == nil || b.driver == nil {
		return failed("destroy a batch", unmade("batch"))
	}
	return failed("destroy a batch", b.driver.release(&b.resource))
}
