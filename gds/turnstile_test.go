//go:build linux

package gds

import (
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// A heldQueue announces its one op, and keeps it from the kernel until gate is closed.
type heldQueue struct {
	engine.Queue
	arrived, gate chan struct{}
}

func (q heldQueue) Push(op engine.Op) {
	close(q.arrived)
	<-q.gate
	q.Queue.Push(op)
}

func TestCuFileWaitsForABufferedWrite(t *testing.T) {
	useCuFileDouble(t, cufiledouble.DirectOnly)
	const size = 64 * kib
	name, data := testkit.File(t, nil), testkit.Random(1, 2*size)
	h := handle(t, Config{Mode: ModeDirect})
	f, b := open(t, h, name), upload(t, h, data[size:])

	arrived, gate := make(chan struct{}), make(chan struct{})
	holding := hostio.Kernel()
	holding.OpenEngine = func(_ engine.Kind, depth int) (engine.Queue, error) {
		return heldQueue{engine.NewThreads(depth), arrived, gate}, nil
	}
	// Under EngineThreads a lone write would pass the queue by.
	other, err := newOn(host, holding, Config{Mode: ModeStaged, IO: aio.Config{Engine: aio.EngineKernelAIO, Cache: aio.CacheBuffered}})
	check(t, err)
	open(t, other, name).StartWrite(t.Context(), upload(t, h, data[:size]), 0)
	<-arrived

	direct := f.StartWrite(t.Context(), b, size)
	select {
	case <-direct.Done():
		t.Error("cuFile wrote during a buffered write")
	case <-time.After(100 * time.Millisecond):
	}
	close(gate)
	check(t, other.Close())
	moves(t, direct, size)
	testkit.FileHolds(t, name, data)
}
