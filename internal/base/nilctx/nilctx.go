// Package nilctx turns a nil context, which would panic on some goroutine, into an error.
package nilctx

import (
	"context"
	"fmt"
	"io/fs"
)

// Err is the cause of any operation that was given no context.
var Err = fmt.Errorf("nil context: %w", fs.ErrInvalid)

// Replace returns ctx or, for nil, a context that has already ended with Err.
func Replace(ctx context.Context) context.Context {
	if ctx != nil {
		return ctx
	}
	cancelled, cancel := context.WithCancelCause(context.Background())
	cancel(Err)
	return ended{cancelled}
}

type ended struct{ context.Context }

func (ended) Err() error { return Err }
