package gpu

import (
	"fmt"
	"io/fs"
	"sync"
)

// ErrStreamClosed is the use of a stream after its Close.
var ErrStreamClosed = fmt.Errorf("the stream is closed: %w", fs.ErrClosed)

// A StreamGuard keeps a stream from being closed during a call on it.
type StreamGuard struct {
	use    sync.RWMutex
	closed bool
}

// Hold runs op unless the stream is closed.
func (g *StreamGuard) Hold(op func() error) error {
	if g == nil {
		return fmt.Errorf("the stream is nil, or not from a handle: %w", fs.ErrInvalid)
	}
	g.use.RLock()
	defer g.use.RUnlock()
	if g.closed {
		return ErrStreamClosed
	}
	return op()
}

// Close waits for the calls in progress, and refuses later ones.
func (g *StreamGuard) Close() {
	g.use.Lock()
	defer g.use.Unlock()
	g.closed = true
}
