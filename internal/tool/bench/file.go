package bench

import (
	"context"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/target"
)

// A span has the same place in the file and in the buffer.
type span struct{ off, n int64 }

// A file is open for one direction.
type file struct {
	target.File
	memory *memory
	read   bool
}

type starter func(ctx context.Context) target.Request

func (m *memory) open(name string, read bool) (_ file, err error) {
	f, access := file{memory: m, read: read}, os.O_RDWR
	if read {
		access = os.O_RDONLY
	}
	f.File, err = m.OpenFile(name, access, 0)
	return f, err
}

// prepare does all that need not be timed for moving spans as one request.
func (f file) prepare(spans []span) (starter, error) {
	var reads []target.Read
	var writes []target.Write
	for _, s := range spans {
		data, err := f.memory.buffer.Slice(s.off, s.n)
		if err != nil {
			return nil, err
		}
		if f.read {
			reads = append(reads, target.Read{File: f.File, Into: data, Rows: aio.Rows{Off: s.off, Size: s.n, Count: 1}})
		} else {
			writes = append(writes, target.Write{File: f.File, From: data, Off: s.off})
		}
	}
	return func(ctx context.Context) target.Request {
		if f.read {
			return f.memory.StartRead(ctx, reads...)
		}
		return f.memory.StartWrite(ctx, writes...)
	}, nil
}

// move is the blocking call.
func (f file) move(s span) error {
	data, err := f.memory.buffer.Slice(s.off, s.n)
	if err != nil {
		return err
	}
	if f.read {
		return data.ReadAt(f.File, s.off)
	}
	return data.WriteAt(f.File, s.off)
}

func cut(total, piece int64) []span {
	spans := make([]span, 0, total/piece+1)
	for off := int64(0); off < total; off += piece {
		spans = append(spans, span{off, min(piece, total-off)})
	}
	return spans
}
