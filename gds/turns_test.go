//go:build linux

package gds

import (
	"os"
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
	hostio.OpenEngine = func(kind engine.Kind, depth int) (engine.Queue, error) {
		q, err := engine.Open(kind, depth)
		return heldQueue{q, arrived, gate}, err
	}
	other, err := aio.New(aio.Config{Engine: aio.EngineThreads, Cache: aio.CacheBuffered})
	hostio.OpenEngine = engine.Open
	check(t, err)
	buffered, err := other.OpenFile(name, os.O_WRONLY, 0)
	check(t, err)
	buffered.StartWrite(t.Context(), data[:size], 0)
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
