package load

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	// With maxScratchBytes in use, the next strided piece waits for those in flight.
	maxScratchBytes = 256 << 20
	// One goroutine rearranges gatherStepBytes at a time.
	gatherStepBytes = 2 << 20
	maxGatherers    = 16
)

// A gather is the read of a strided piece, such as a transposed tensor. No engine moves single elements quickly, so the read
// lands in scratch memory on the host, and the processor rearranges it from there.
type gather struct {
	tensor.Gather
	scratch []byte // while the read is in flight
}

// addGather adds the one read of a piece that has strides.
func (p *Plan) addGather(i int, piece *tensor.Piece, wanted tensor.Box) error {
	t := &p.Tensors[i]
	rows, g, err := t.Entry.PlanGather(piece, wanted, t.Strides)
	if err == nil {
		t.Unverified += g.Bytes()
		p.add(read{tensor: i, file: piece.File, rows: rows, shared: p.oneOfMany, gather: &gather{Gather: g}})
	}
	return err
}

// mustWaitForScratch never holds a read back when nothing is in flight, and so cannot stall the load.
func (r *reader) mustWaitForScratch(next *read) bool {
	return next.gather != nil && r.scratchBytes >= maxScratchBytes && len(r.inFlight) > 0
}

// scratchOf returns the memory for a gather's read, which it allocates the first time.
func (r *reader) scratchOf(of *read) (scratch []byte, err error) {
	if size := bytesOf(of.rows); of.gather.scratch == nil {
		var memory target.Data
		if size < stepBytes { // too little to ask the system about
			memory.Host = make([]byte, size)
		} else if memory, err = allocate(target.Target{}, size, 0); err != nil {
			return nil, fmt.Errorf("it is not stored in row-major order, and passes through the host's memory: %w", err)
		}
		of.gather.scratch, r.scratchBytes = memory.Host, r.scratchBytes+size
	}
	return of.gather.scratch, nil
}

// finishGather delivers the elements of a read that has arrived.
func (r *reader) finishGather(of *read) error {
	g, into := of.gather, r.Tensors[of.tensor].memory()
	of.gather, r.scratchBytes = nil, r.scratchBytes-bytesOf(of.rows)
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxGatherers))
	g.Split(gatherStepBytes, func(part tensor.Gather) {
		group.Go(func() error { return deliver(ctx, part, g.scratch, into) })
	})
	return group.Wait()
}

var gatherWindows = sync.Pool{New: func() any { return new([gatherStepBytes]byte) }}

func deliver(ctx context.Context, g tensor.Gather, scratch []byte, into target.Data) error {
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	if into.GPU == nil {
		g.Run(into.Host, scratch)
		return nil
	}
	window := gatherWindows.Get().(*[gatherStepBytes]byte)
	defer gatherWindows.Put(window)
	packed, copies := g.Via()
	packed.Run(window[:], scratch)
	for _, c := range copies {
		for i := range c.To.Count {
			row, err := into.GPU.Slice(c.To.Off+i*c.To.Stride, c.To.Size)
			if err == nil {
				err = row.CopyFrom(window[c.From.Off+i*c.To.Size:][:c.To.Size])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
