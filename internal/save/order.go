package save

import (
	"context"
	"sync"

	"github.com/penstock-go/penstock/internal/core/track"
)

// Saves wait in line for their destination and for their snapshot buffer. Otherwise a slow save could land on top of a later
// one, or have its snapshot overwritten.
var (
	pathLines     lines[string]
	snapshotLines lines[Snapshot]
	joining       sync.Mutex
)

// joinLines joins both lines at once. Two saves that stood in them in opposite orders would wait for each other.
func joinLines(path string, memory Snapshot) (forPath, forSnapshot ticket) {
	joining.Lock()
	defer joining.Unlock()
	return pathLines.join(path), snapshotLines.join(memory)
}

// lines has one waiting line for each key.
type lines[K comparable] struct {
	mu   sync.Mutex
	last map[K]chan struct{}
}

// A ticket is a place in a line.
type ticket struct {
	before <-chan struct{} // closed when all who are ahead have left
	leave  func()
}

// join takes the last place. The zero key has no line.
func (t *lines[K]) join(key K) ticket {
	var none K
	if key == none {
		return ticket{leave: func() {}}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil {
		t.last = map[K]chan struct{}{}
	}
	before, ours := t.last[key], make(chan struct{})
	t.last[key] = ours
	pass := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.last[key] == ours {
			delete(t.last, key)
		}
		close(ours)
	}
	return ticket{before, func() {
		if before == nil {
			pass()
			return
		}
		// A save that gives up must not let the next one overtake those that are still ahead.
		go func() {
			<-before
			pass()
		}()
	}}
}

func (t ticket) wait(ctx context.Context) error {
	if t.before != nil {
		select {
		case <-t.before:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	return nil
}
