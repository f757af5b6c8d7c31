package qualify

import (
	"context"
	"errors"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
)

// A way is how a layout is handed to Penstock.
type way int

const (
	asRanges way = iota
	asRows
	registered // as ranges, into memory that cuFile knows
	onStream
)

func (w way) needsGPU() bool { return w == registered || w == onStream }

// A transfer is one row of the table.
type transfer struct {
	name   string
	write  bool
	way    way
	layout func(size int64) layout
}

var transfers = []transfer{
	{"write", true, asRanges, whole},
	{"read", false, asRanges, whole},
	{"registered read", false, registered, whole},
	{"unaligned write", true, asRanges, unaligned},
	{"unaligned read", false, asRanges, unaligned},
	{"ranges write", true, asRanges, scattered},
	{"ranges read", false, asRanges, scattered},
	{"rows read", false, asRows, columns},
	{"stream write", true, onStream, whole},
	{"stream read", false, onStream, whole},
}

// move makes the transfer between f and memory, and waits.
func (t transfer) move(ctx context.Context, on target.Target, f target.File, memory target.Data, l layout) (gds.Route, error) {
	if t.way == onStream {
		return t.moveOnStream(ctx, on.GPU, f.(*gds.File), memory.GPU)
	}
	if t.way == asRows {
		rows := aio.Rows{Off: l.inFile.first, Size: l.size, Stride: l.inFile.stride, Count: l.count}
		return wait(on.StartRead(ctx, target.Read{File: f, Into: memory, Rows: rows}))
	}
	var reads []target.Read
	var writes []target.Write
	for i := range l.count {
		part, err := memory.Slice(l.inMemory.at(i), l.size)
		if err != nil {
			return gds.Route{}, err
		}
		reads = append(reads, target.Read{File: f, Into: part, Rows: aio.Rows{Off: l.inFile.at(i), Size: l.size, Count: 1}})
		writes = append(writes, target.Write{File: f, From: part, Off: l.inFile.at(i)})
	}
	if t.write {
		return wait(on.StartWrite(ctx, writes...))
	}
	return wait(on.StartRead(ctx, reads...))
}

func (t transfer) moveOnStream(ctx context.Context, h *gds.Handle, f *gds.File, memory *gds.Buffer) (gds.Route, error) {
	stream, err := h.NewStream()
	if err != nil {
		return gds.Route{}, err
	}
	start := stream.StartRead
	if t.write {
		start = stream.StartWrite
	}
	route, err := wait(start(ctx, f, memory, 0))
	return route, errors.Join(err, stream.Sync(), stream.Close())
}

func wait(r target.Request) (gds.Route, error) {
	_, err := r.Wait()
	return r.Route(), err
}
