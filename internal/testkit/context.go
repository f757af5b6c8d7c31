package testkit

import (
	"context"
	"testing"
)

// EndingContext returns a context that is cancelled once its Err has been asked that many times, and so in the middle
// of a parser's work. It is for one goroutine at a time.
func EndingContext(tb testing.TB, asks int) context.Context {
	ctx, cancel := context.WithCancel(tb.Context())
	tb.Cleanup(cancel)
	return &endingContext{ctx, cancel, asks}
}

type endingContext struct {
	context.Context
	cancel func()
	asks   int
}

func (c *endingContext) Err() error {
	if c.asks--; c.asks < 0 {
		c.cancel()
	}
	return c.Context.Err()
}
