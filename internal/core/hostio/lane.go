package hostio

import (
	"errors"
	"runtime"

	"github.com/penstock-go/penstock/internal/core/engine"
)

// A Lane keeps up to QueueDepth transfers going for one worker goroutine. Each has a label of type L.
type Lane[L any] struct {
	Urgent bool // for all its transfers
	// Batched keeps other lanes off an InOrder file from one Start until Drain.
	Batched bool

	engines *Engines
	done    func(*Transfer, L)
	// Each is opened at the first step that needs it. Nothing can wait on both, so only one has steps in flight.
	queue   queue
	threads queue // for remote files, if no engine is forced
	active  *queue
	reading *File // the InOrder file that it has to itself

	slots    []*slot[L] // by tag; grown as needed
	free     []*slot[L]
	ready    []*slot[L] // between two steps
	spare    []*slot[L] // the other array of ready
	inFlight int
}

type slot[L any] struct {
	Transfer
	label L
	tag   int
}

// NewLane returns a lane that calls done for each transfer that has finished.
func NewLane[L any](engines *Engines, done func(*Transfer, L)) *Lane[L] {
	return &Lane[L]{engines: engines, done: done}
}

// Idle reports whether every transfer has finished.
func (l *Lane[L]) Idle() bool { return len(l.free) == len(l.slots) }

// Full reports whether Start would have to wait.
func (l *Lane[L]) Full() bool { return len(l.slots)-len(l.free) == l.engines.cfg.QueueDepth }

// Start begins a copy of t, after waiting for room. It may finish before Start returns.
func (l *Lane[L]) Start(t *Transfer, label L) {
	for l.Full() {
		l.Wait()
	}
	if len(l.free) == 0 {
		l.slots = append(l.slots, &slot[L]{tag: len(l.slots)})
		l.free = append(l.free, l.slots[len(l.slots)-1])
	}
	s := l.free[len(l.free)-1]
	l.free = l.free[:len(l.free)-1]
	s.Transfer, s.label = *t, label
	s.Urgent = l.Urgent
	if s.File.InOrder() && !s.Write && l.engines.cfg.Engine == engine.Auto {
		l.readInOrder(&s.Transfer)
	}
	// A worker that always has cached chunks to copy must still see to its direct ones.
	if copied := l.advance(s); copied && l.inFlight > 0 && !l.engines.cfg.SequentialRequests {
		l.reap(0)
	}
}

// readInOrder does all of t before the worker takes more. Workers are given pieces in order, and wait here in the
// order in which they took them.
func (l *Lane[L]) readInOrder(t *Transfer) {
	if l.reading != t.File {
		l.stopReading()
		t.File.reader <- struct{}{}
		l.reading = t.File
	}
	t.Run()
	if !l.Batched {
		l.stopReading()
	}
}

func (l *Lane[L]) stopReading() {
	if l.reading != nil {
		<-l.reading.reader
		l.reading = nil
	}
}

// Wait blocks until there may be room: for all transfers with SequentialRequests, else for one step.
func (l *Lane[L]) Wait() {
	if l.engines.cfg.SequentialRequests {
		l.Drain()
	} else {
		l.reap(1)
	}
}

// Drain finishes every transfer.
func (l *Lane[L]) Drain() {
	l.stopReading()
	for !l.Idle() {
		l.reap(1)
	}
}

// advance runs s until it is in the queue, finished, or held at a turnstile. It reports whether a step
// ran on this goroutine.
func (l *Lane[L]) advance(s *slot[L]) (copied bool) {
	for !s.finished() {
		s.plan(l.engines.cfg.Engine <= engine.Threads)
		if !s.enter(l.inFlight == 0) {
			l.ready = append(l.ready, s)
			return copied
		}
		// A copy from or to the cache is work for a CPU, which a queue only hands to another thread.
		if s.waits() || l.engines.cfg.Engine != engine.Auto && !s.step.mapped {
			l.push(s)
			return copied
		}
		if l.inFlight > 0 {
			l.active.Submit()
		}
		s.runStep()
		copied = true
	}
	l.done(&s.Transfer, s.label)
	*s = slot[L]{tag: s.tag}
	l.free = append(l.free, s)
	return copied
}

func (l *Lane[L]) push(s *slot[L]) {
	q := l.queueFor(s.File)
	for q != l.active && l.inFlight > 0 {
		l.collect(1)
	}
	l.active = q
	s.Tally.Note(q.fallback)
	s.step.op.Tag = s.tag
	q.Push(s.step.op)
	l.inFlight++
	if l.engines.cfg.SingleSubmit {
		q.Submit()
	}
}

// queueFor gives a remote file threads. The kernel's queues would do its buffered reads, and FUSE's direct ones, while
// they are being submitted, and so one at a time.
func (l *Lane[L]) queueFor(f *File) *queue {
	if f.Remote() && l.engines.cfg.Engine == engine.Auto {
		if l.threads.Queue == nil {
			l.threads = queue{Queue: engine.NewThreads(l.engines.cfg.QueueDepth), kind: engine.Threads}
		}
		return &l.threads
	}
	if l.queue.Queue == nil {
		if l.queue = l.engines.take(); l.queue.kind == engine.Uring {
			// The kernel cancels the operations of a thread that exits, and runs their completions on it.
			runtime.LockOSThread()
		}
	}
	return &l.queue
}

// collect settles the steps that have completed, and leaves their transfers ready.
func (l *Lane[L]) collect(atLeast int) {
	for _, c := range l.active.Wait(atLeast) {
		s := l.slots[c.Tag]
		s.settle(c.N, c.Err, engine.PathOf(l.active.kind))
		l.inFlight--
		l.ready = append(l.ready, s)
	}
}

func (l *Lane[L]) reap(atLeast int) {
	if l.inFlight > 0 {
		l.collect(atLeast)
	}
	ready := l.ready
	l.ready = l.spare[:0]
	// Finished transfers first: advancing another may wait at a turnstile.
	for i, s := range ready {
		if s.finished() {
			l.advance(s)
			ready[i] = nil
		}
	}
	for _, s := range ready {
		if s != nil {
			l.advance(s)
		}
	}
	l.spare = ready
}

// Close releases an idle lane, on the goroutine that used it.
func (l *Lane[L]) Close() (err error) {
	if l.queue.kind == engine.Uring {
		defer runtime.UnlockOSThread()
	}
	for _, q := range []queue{l.queue, l.threads} {
		if q.Queue != nil {
			err = errors.Join(err, q.Close())
		}
	}
	return err
}
