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
//
// Reads go before writes, which still get a share. Since every worker can be waiting for the disk to take
// a write, there is one more, on standby: it takes only reads, and only while writes are pending.
type Queue[T any] struct {
	blockBytes int64
	workers    int
	work       func(id int)
	running    sync.WaitGroup

	mu            sync.Mutex
	wake          sync.Cond
	ledger        *Ledger // that of its requests
	reads, writes line[T]
	overtaken     int // batches of reads that have gone ahead of the next write
	started       int
	idle          int // workers asleep and not yet signalled
	closed        bool

	wakeStandby    sync.Cond
	standbyStarted bool
}

// maxOvertaken is the batches of reads for each of writes, while both wait.
const maxOvertaken = 3

// A line is the jobs of one direction.
type line[T any] struct {
	classes  [64][]*job[T]
	nonEmpty uint64 // a bit for each class that has jobs
	served   int    // the class served last
}

type job[T any] struct {
	req     *Request
	payload T
	line    *line[T]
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
	Standby    bool // for the worker on standby
	OneRead    bool // one piece, or neighbours that the request lets one read serve
}

// NewQueue returns a queue whose batches hold blockBytes. Each worker runs work until Take fails.
// Their ids are below workers, which is that of the one on standby.
func NewQueue[T any](workers int, blockBytes int64, work func(id int)) *Queue[T] {
	q := &Queue[T]{blockBytes: blockBytes, workers: workers, work: work}
	q.wake.L, q.wakeStandby.L = &q.mu, &q.mu
	return q
}

// Push queues a request, and takes over the hold that Begin gave.
func (q *Queue[T]) Push(r *Request, payload T) {
	var live int64 // at least this many batches can be cut
	for i := range r.Extents {
		if e := &r.Extents[i]; e.queued() && e.Len > 0 {
			live += 1 + e.Spacing.Span(e.Len)/spanPerRoom/q.blockBytes
		}
	}
	if live == 0 {
		r.Release(nil)
		return
	}
	j := &job[T]{req: r, payload: payload, line: &q.reads, class: bits.Len64(uint64(r.Bytes)) / 2}
	if r.Write {
		j.line = &q.writes
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.ledger = r.ledger
	if r.Context.Done() != nil {
		j.unwatch = context.AfterFunc(r.Context, func() { q.cancel(j) })
	}
	j.line.classes[j.class] = append(j.line.classes[j.class], j)
	j.line.nonEmpty |= 1 << j.class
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
			q.callStandby()
			return
		}
	}
}

// needsStandby reports whether reads are waiting while workers may be busy with writes.
func (q *Queue[T]) needsStandby() bool { return q.reads.nonEmpty != 0 && len(q.ledger.writes) > 0 }

func (q *Queue[T]) callStandby() {
	switch {
	case !q.needsStandby():
	case q.standbyStarted:
		q.wakeStandby.Signal()
	default:
		q.standbyStarted = true
		q.running.Go(func() { q.work(q.workers) })
	}
}

// cancel fails what is left of a job, if it is still queued.
func (q *Queue[T]) cancel(j *job[T]) {
	q.mu.Lock()
	at := slices.Index(j.line.classes[j.class], j)
	if at >= 0 {
		j.remove(at)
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
		if e := &j.req.Extents[j.index]; j.pos < e.Len && !e.fetched() {
			j.req.Record(Piece{Index: j.index, Pos: j.pos}, 0, err)
		}
	}
}

func (j *job[T]) remove(at int) {
	jobs := j.line.classes[j.class]
	if at == 0 && len(jobs) > 1 {
		jobs[0], jobs = nil, jobs[1:]
	} else {
		jobs = slices.Delete(jobs, at, at+1)
	}
	if j.line.classes[j.class] = jobs; len(jobs) == 0 {
		j.line.nonEmpty &^= 1 << j.class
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
	from := q.choose(b.Standby)
	for ; from == nil; from = q.choose(b.Standby) {
		switch {
		case !wait || q.closed:
			return false
		case b.Standby:
			q.wakeStandby.Wait()
		default:
			q.idle++
			q.wake.Wait()
		}
	}
	if from == &q.writes {
		q.callStandby() // this worker may have been woken for a read
	}
	j := from.next()
	b.Request, b.Payload = j.req, j.payload
	if j.req.Context.Err() != nil {
		j.abandon()
	}
	room := q.blockBytes
	if b.Double {
		room *= 2
	}
	j.cut(b, room)
	if len(b.Pieces) > 0 {
		j.req.Issue()
	}
	if j.index == len(j.req.Extents) {
		j.remove(0) // the batch inherits the queue's hold
	} else {
		j.req.Hold()
	}
	return true
}

// choose returns the line to serve, or nil.
func (q *Queue[T]) choose(standby bool) *line[T] {
	reads, writes := q.reads.nonEmpty != 0, q.writes.nonEmpty != 0
	switch {
	case standby && q.needsStandby():
		return &q.reads
	case standby || !reads && !writes:
		return nil
	case !writes:
		return &q.reads
	case reads && q.overtaken < maxOvertaken:
		q.overtaken++
		return &q.reads
	}
	q.overtaken = 0
	return &q.writes
}

// next returns the first job of the class after the one served last.
func (l *line[T]) next() *job[T] {
	l.served = (l.served + 1 + bits.TrailingZeros64(bits.RotateLeft64(l.nonEmpty, -l.served-1))) % 64
	return l.classes[l.served][0]
}

// Close ends the workers, and waits for them. No request may be pending.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.closed = true
	q.wake.Broadcast()
	q.wakeStandby.Signal()
	q.mu.Unlock()
	q.running.Wait()
}
