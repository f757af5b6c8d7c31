package track

import (
	"context"
	"math/bits"
	"slices"
	"sync"
)

// A Queue deals the pieces of requests to a fixed number of workers, which it starts as they are needed.
//
// Requests of like size are served in order, which keeps the disk sequential and finishes the first
// one first. The size classes take turns, so a small request never waits for the whole of a large one.
type Queue[T any] struct {
	blockBytes int64
	workers    int
	work       func(id int)
	running    sync.WaitGroup

	mu       sync.Mutex
	wake     sync.Cond
	classes  [64][]*job[T]
	nonEmpty uint64 // a bit for each class that has jobs
	turn     int    // the class served last
	started  int
	idle     int // workers asleep and not yet signalled
	closed   bool
}

type job[T any] struct {
	req     *Request
	payload T
	class   int
	index   int // the next piece starts at pos in extent index
	pos     int64
	unwatch func() bool
}

// A Batch is what a worker takes at one time: pieces of one request. It carries a hold on the request.
type Batch[T any] struct {
	Request *Request
	Payload T
	Pieces  []Piece // its capacity is the most that Take gives
	Limits
}

// Limits are what a worker asks of its batches.
type Limits struct {
	Double     bool // twice the queue's usual bytes
	SingleRows bool // no piece of several rows
	OneRead    bool // one piece, or neighbours that the request lets one read serve
}

// NewQueue returns a queue whose batches hold blockBytes. Each worker runs work until Take fails.
func NewQueue[T any](workers int, blockBytes int64, work func(id int)) *Queue[T] {
	q := &Queue[T]{blockBytes: blockBytes, workers: workers, work: work}
	q.wake.L = &q.mu
	return q
}

// Push queues a request, and takes over the hold that Begin gave.
func (q *Queue[T]) Push(r *Request, payload T) {
	var live int64 // at least this many batches can be cut
	for i := range r.Extents {
		if e := &r.Extents[i]; !e.Stopped() && e.Len > 0 {
			live += 1 + e.Spacing.Span(e.Len)/spanPerRoom/q.blockBytes
		}
	}
	if live == 0 {
		r.Release(nil)
		return
	}
	j := &job[T]{req: r, payload: payload, class: bits.Len64(uint64(r.Bytes)) / 2}

	q.mu.Lock()
	defer q.mu.Unlock()
	if r.Context.Done() != nil {
		j.unwatch = context.AfterFunc(r.Context, func() { q.cancel(j) })
	}
	q.classes[j.class] = append(q.classes[j.class], j)
	q.nonEmpty |= 1 << j.class
	for want := max(live, (r.Bytes-1)/q.blockBytes+1); want > 0; want-- {
		switch {
		case q.idle > 0:
			q.idle--
			q.wake.Signal()
		case q.started < q.workers:
			id := q.started
			q.started++
			q.running.Go(func() { q.work(id) })
		default:
			return
		}
	}
}

// cancel fails what is left of a job, if it is still queued.
func (q *Queue[T]) cancel(j *job[T]) {
	q.mu.Lock()
	at := slices.Index(q.classes[j.class], j)
	if at >= 0 {
		q.remove(j, at)
	}
	q.mu.Unlock()
	if at >= 0 {
		j.abandon()
		j.req.Release(nil)
	}
}

func (j *job[T]) abandon() {
	err := Cancelled(j.req.Context)
	for ; j.index < len(j.req.Extents); j.index, j.pos = j.index+1, 0 {
		if j.pos < j.req.Extents[j.index].Len {
			j.req.Record(Piece{Index: j.index, Pos: j.pos}, 0, err)
		}
	}
}

func (q *Queue[T]) remove(j *job[T], at int) {
	jobs := q.classes[j.class]
	if at == 0 && len(jobs) > 1 {
		jobs[0], jobs = nil, jobs[1:]
	} else {
		jobs = slices.Delete(jobs, at, at+1)
	}
	if q.classes[j.class] = jobs; len(jobs) == 0 {
		q.nonEmpty &^= 1 << j.class
	}
	if j.unwatch != nil {
		j.unwatch()
	}
}

// Take fills b, which may come back without pieces. With wait set it fails only once the queue is
// closed; without, also when there is no work.
func (q *Queue[T]) Take(b *Batch[T], wait bool) bool {
	*b = Batch[T]{Pieces: b.Pieces[:0], Limits: b.Limits} // a sleeping worker must not keep the last buffers alive
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.nonEmpty == 0 {
		if !wait || q.closed {
			return false
		}
		q.idle++
		q.wake.Wait()
	}
	q.turn = (q.turn + 1 + bits.TrailingZeros64(bits.RotateLeft64(q.nonEmpty, -q.turn-1))) % 64
	j := q.classes[q.turn][0]
	b.Request, b.Payload = j.req, j.payload
	if j.req.Context.Err() != nil {
		j.abandon()
	}
	room := q.blockBytes
	if b.Double {
		room *= 2
	}
	j.cut(b, room)
	if j.index == len(j.req.Extents) {
		q.remove(j, 0) // the batch inherits the queue's hold
	} else {
		j.req.Hold()
	}
	return true
}

// Close ends the workers, and waits for them. No request may be pending.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.closed = true
	q.wake.Broadcast()
	q.mu.Unlock()
	q.running.Wait()
}
