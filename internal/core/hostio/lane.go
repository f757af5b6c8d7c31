package hostio

import (
	"runtime"

	"github.com/penstock-go/penstock/internal/core/engine"
)

// A Lane keeps up to QueueDepth transfers going for one worker goroutine. Each has a label of type L.
type Lane[L any] struct {
	Urgent bool // for all its transfers

	engines *Engines
	done    func(*Transfer, L)
	queue   queue // opened at the first step that needs it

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
	// A worker that always has cached chunks to copy must still see to its direct ones.
	if copied := l.advance(s); copied && l.inFlight > 0 && !l.engines.cfg.SequentialRequests {
		l.reap(0)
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
		if s.step.direct || l.engines.cfg.Engine != engine.Auto && !s.step.mapped {
			l.push(s)
			return copied
		}
		if l.inFlight > 0 {
			l.queue.Submit()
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
	if l.queue.Queue == nil {
		if l.queue = l.engines.take(); l.queue.kind == engine.Uring {
			// The kernel cancels the operations of a thread that exits, and runs their completions on it.
			runtime.LockOSThread()
		}
	}
	s.Tally.Note(l.queue.fallback)
	s.step.op.Tag = s.tag
	l.queue.Push(s.step.op)
	l.inFlight++
	if l.engines.cfg.SingleSubmit {
		l.queue.Submit()
	}
}

func (l *Lane[L]) reap(atLeast int) {
	if l.inFlight > 0 {
		for _, c := range l.queue.Wait(atLeast) {
			s := l.slots[c.Tag]
			s.settle(c.N, c.Err, engine.PathOf(l.queue.kind))
			l.inFlight--
			l.ready = append(l.ready, s)
		}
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
func (l *Lane[L]) Close() error {
	if l.queue.Queue == nil {
		return nil
	}
	if l.queue.kind == engine.Uring {
		defer runtime.UnlockOSThread()
	}
	return l.queue.Close()
}
