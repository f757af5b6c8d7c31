//go:build linux

package model

import (
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostio"
)

// KernelFault makes a call at any seam of system fail with errno, for the length of the test.
// With an errno of zero, a read or write moves only its first page. Reads and writes come here only
// under a forced engine other than threads, which need not be built.
func KernelFault(t *testing.T, system *hostio.System, errno syscall.Errno) Fault {
	var left atomic.Int64
	due := func() bool { return left.Add(-1) == 0 }
	kernel := *system
	t.Cleanup(func() { *system = kernel })
	system.OpenEngine = func(engine.Kind, int) (engine.Queue, error) {
		if errno != 0 && due() {
			return nil, errno
		}
		return &faultyQueue{errno: errno, due: due}, nil
	}
	system.OpenDirect = func(f *os.File, flag int) (*os.File, error) {
		if errno != 0 && due() {
			return nil, errno
		}
		return kernel.OpenDirect(f, flag)
	}
	system.Flush = func(*os.File) error {
		if errno != 0 && due() {
			return errno
		}
		return nil
	}
	return Fault{Arm: func(nth int) { left.Store(int64(nth)) }, Disarm: func() bool { return left.Swap(0) <= 0 }}
}

// A faultyQueue runs its newest op when it is waited for, so that completions come out of order.
type faultyQueue struct {
	errno syscall.Errno
	due   func() bool
	ops   []engine.Op
}

func (q *faultyQueue) Push(op engine.Op) { q.ops = append(q.ops, op) }
func (q *faultyQueue) Submit()           {}
func (q *faultyQueue) Close() error      { return nil }

func (q *faultyQueue) Wait(atLeast int) (done []engine.Completion) {
	for range atLeast {
		op := q.ops[len(q.ops)-1]
		q.ops = q.ops[:len(q.ops)-1]
		c, due := engine.Completion{Tag: op.Tag, Err: q.errno}, q.due()
		if due {
			op.Buf = op.Buf[:min(len(op.Buf), os.Getpagesize())]
		}
		if !due || q.errno == 0 {
			c.N, c.Err = engine.Do(op)
		}
		done = append(done, c)
	}
	return done
}
