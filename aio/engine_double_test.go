//go:build linux

package aio_test

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/internal/core/engine"
)

// A script stands in for the kernel's queues. Its operations run only when they are waited for, in a
// seeded order, and through do, which can fail, shorten or hold them.
type script struct {
	do func(engine.Op) (int, error)

	mu                 sync.Mutex
	queues             int
	largestOp, deepest int
	largestSubmit      int
	overlapped         bool // an operation was pushed between two completions of one round
}

func useScript(t *testing.T, do func(engine.Op) (int, error)) *script {
	s := &script{do: do}
	replace(t, &system.OpenEngine, func(engine.Kind, int) (engine.Queue, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queues++
		return &scriptedQueue{script: s, order: rand.New(rand.NewPCG(1, uint64(s.queues)))}, nil
	})
	return s
}

type scriptedQueue struct {
	*script
	order       *rand.Rand
	ops         []engine.Op
	unsubmitted int
	reaping     bool
}

func (q *scriptedQueue) Push(op engine.Op) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ops = append(q.ops, op)
	q.unsubmitted++
	q.largestOp, q.deepest = max(q.largestOp, len(op.Buf)), max(q.deepest, len(q.ops))
	q.overlapped = q.overlapped || q.reaping
}

func (q *scriptedQueue) Submit() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.largestSubmit, q.unsubmitted = max(q.largestSubmit, q.unsubmitted), 0
}

func (q *scriptedQueue) Wait(atLeast int) (done []engine.Completion) {
	q.Submit()
	for range atLeast {
		i := q.order.IntN(len(q.ops))
		op := q.ops[i]
		q.ops = append(q.ops[:i], q.ops[i+1:]...)
		n, err := q.do(op)
		done = append(done, engine.Completion{Tag: op.Tag, N: n, Err: err})
	}
	q.reaping = len(q.ops) > 0
	return done
}

func (q *scriptedQueue) Close() error { return nil }

// holdOps stops every operation until release is called. arrived gets a token as each one comes.
func holdOps(t *testing.T) (arrived chan struct{}, release func()) {
	arrived = make(chan struct{}, 1<<16)
	gate := make(chan struct{})
	useScript(t, func(op engine.Op) (int, error) {
		select {
		case arrived <- struct{}{}:
		default:
		}
		<-gate
		return engine.Do(op)
	})
	return arrived, sync.OnceFunc(func() { close(gate) })
}
