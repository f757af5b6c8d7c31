package bench

import (
	"context"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A memory is one buffer, on the host or a GPU, with the handle that moves it.
type memory interface {
	// configure replaces the handle and keeps the buffer.
	configure(cfg aio.Config) error
	describe() Description
	open(name string, read bool) (file, error)
	fill(ctx context.Context, p measure.Pattern) error
	verify(ctx context.Context, p measure.Pattern) error
	close() error
}

// A Description is what a target's handle says of itself.
type Description struct {
	GPU string     // the model, or "" for the host
	IO  aio.Config // the settings in force
}

// A span has the same place in the file and in the buffer.
type span struct{ off, n int64 }

// A file is open for one direction.
type file interface {
	// prepare does all that need not be timed for moving spans as one request. Only a read may have several.
	prepare(spans []span) (starter, error)
	// move is the blocking call.
	move(s span) error
	Sync() error
	Close() error
}

type (
	starter func(ctx context.Context) waiter
	waiter  func() (Route, error)
)

// partBytes bounds the host memory that filling or checking a GPU buffer takes, and how long Ctrl-C waits.
const partBytes = 16 << 20

func cut(total, piece int64) []span {
	spans := make([]span, 0, total/piece+1)
	for off := int64(0); off < total; off += piece {
		spans = append(spans, span{off, min(piece, total-off)})
	}
	return spans
}

func eachPart(ctx context.Context, total int64, do func(span) error) error {
	for _, s := range cut(total, partBytes) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := do(s); err != nil {
			return err
		}
	}
	return nil
}
