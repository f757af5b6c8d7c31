package route

import (
	"context"
	"log/slog"
	"time"
)

// A Logger may write through the handle, and so need the worker, the room or the lock of whoever has
// something to log. So it is called on another goroutine, and waited for only this long.
const (
	logPatience   = 50 * time.Millisecond
	flushPatience = time.Second
)

func (c *Counters) log(f *Fallback) {
	taken := make(chan struct{})
	before := c.logged.Swap(&taken)
	go func() {
		defer close(taken)
		if before != nil {
			<-*before
		}
		c.Logger.LogAttrs(context.Background(), slog.LevelInfo, "penstock: fallback",
			slog.String("reason", string(f.Reason)), slog.String("detail", f.Detail))
	}()
	awaitFor(taken, logPatience)
}

// FlushLog gives the Logger time to take its records while the handle is still open.
func (c *Counters) FlushLog() {
	if taken := c.logged.Load(); taken != nil {
		awaitFor(*taken, flushPatience)
	}
}

func awaitFor(done <-chan struct{}, patience time.Duration) {
	select {
	case <-done:
	case <-time.After(patience):
	}
}
