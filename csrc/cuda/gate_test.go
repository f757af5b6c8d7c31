//go:build linux && cgo && !nocuda

package cuda_test

import (
	"bytes"
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func waiter(g *cuda.Gate) <-chan error {
	status := make(chan error, 1)
	go func() { status <- g.Reached() }()
	return status
}

func TestAGateHoldsTheStreamUntilOpen(t *testing.T) {
	r := newRig(t, 0)
	ptr, host, s, e := r.alloc(4096), r.pinned(4096), r.stream(), r.event()
	g := r.gate(true)
	one, another := waiter(g), waiter(g)
	ok(t, r.QueueGate(s, g))
	ok(t, r.Enqueue(cuda.ToDevice, whole(ptr, host), s, e))
	g.Abandon() // too late to have any effect
	ok(t, errors.Join(<-one, <-another))

	time.Sleep(5 * time.Millisecond) // time for a stream that is not held to run on
	if done, err := r.QueryStream(s); done || err != nil {
		t.Errorf("while the stream is held, it is done: %v, %v", done, err)
	}
	copy(host, pattern(4, len(host)))
	g.Open()
	g.Open()
	if !bytes.Equal(r.read(ptr, len(host), s), host) {
		t.Error("the copy did not see what was written while the stream was held")
	}
	if done, err := r.QueryStream(s); !done || err != nil {
		t.Errorf("after Open: %v, %v", done, err)
	}
}

func TestAGateIsReachedAfterEarlierWork(t *testing.T) {
	r := newRig(t, 0)
	ptr, host, s := r.alloc(1<<20), r.pinned(1<<20), r.stream()
	g := r.gate(false)
	ok(t, cudadouble.Fill(r, ptr, 9, 1<<20, s))
	ok(t, r.Enqueue(cuda.ToHost, whole(ptr, host), s, 0))
	ok(t, r.QueueGate(s, g))
	ok(t, g.Reached())
	if !bytes.Equal(host, bytes.Repeat([]byte{9}, len(host))) {
		t.Error("reached before the copy")
	}
	ok(t, r.SyncStream(s))
	if r.QueueGate(s, g) == nil {
		t.Error("queued twice")
	}
}

func TestOpenAndFreeMayComeBeforeArrival(t *testing.T) {
	r := newRig(t, 0)
	s, first, opened, freed := r.stream(), r.gate(true), r.gate(true), r.gate(true)
	opened.Open()
	ok(t, errors.Join(r.QueueGate(s, first), r.QueueGate(s, opened), r.QueueGate(s, freed)))
	freed.Free()
	freed.Open()
	first.Open()
	ok(t, r.SyncStream(s))
	ok(t, opened.Reached())
	is(t, freed.Reached(), fs.ErrClosed)
}

func TestAGateThatIsNeverQueuedWakesItsWaiters(t *testing.T) {
	r := newRig(t, 0)
	abandoned, freed := r.gate(true), r.gate(true)
	one, another := waiter(abandoned), waiter(freed)
	abandoned.Abandon()
	freed.Free()
	is(t, <-one, cuda.ErrAbandoned)
	if <-another == nil || r.QueueGate(0, abandoned) == nil || r.QueueGate(0, freed) == nil {
		t.Error("a spent gate still works")
	}
}

func TestARefusedGateCountsAsReached(t *testing.T) {
	needDouble(t)
	r := newRig(t, 0)
	for _, function := range []string{"cuCtxPushCurrent", "cuStreamAddCallback", "cuCtxPopCurrent"} {
		s, ahead, g := r.stream(), r.gate(true), r.gate(true)
		ok(t, r.QueueGate(s, ahead))
		status := waiter(g)
		cudadouble.FailNthOf(function, 1, cuda.ErrUnknown)
		is(t, r.QueueGate(s, g), cuda.ErrUnknown)
		is(t, <-status, cuda.ErrUnknown)
		ahead.Open()
		ok(t, r.SyncStream(s))
	}
}

func TestAGateGivesTheDeviceError(t *testing.T) {
	needDouble(t)
	r := newRig(t, 0)
	ptr, s, g := r.alloc(1), r.stream(), r.gate(false)
	defer cudadouble.SetDelay(cudadouble.SetDelay(time.Hour))
	ok(t, errors.Join(cudadouble.Fill(r, ptr, 0, 1, s), r.QueueGate(s, g)))
	cudadouble.SetDeviceError(0, cuda.ErrIllegalAddress)
	defer cudadouble.SetDeviceError(0, cuda.Success)
	is(t, g.Reached(), cuda.ErrIllegalAddress)
	is(t, r.SyncStream(s), cuda.ErrIllegalAddress)
}
