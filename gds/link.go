package gds

import (
	"errors"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A link is the stream on which all of a handle's workers copy in one direction. The GPU loses time in
// each switch between streams, and has one link whatever their number.
type link struct {
	device    *gpu.Device
	dir       cuda.Direction
	groupSize int

	// Copies are not queued under this: with every P busy, the return from a driver call can take 10 ms.
	mu      sync.Mutex
	stream  cuda.Stream // made at first use
	forming *copyGroup  // not queued yet
	spare   []*copyGroup
}

// A copyGroup is the copies of a few staging buffers, queued in one call and followed by one event, because
// the link stands idle for some microseconds after each call. All are for one request, which a failure fails.
type copyGroup struct {
	req     *track.Request
	copies  []cuda.Copy
	members int // those that have joined, and not yet returned from await
	landed  cuda.Event
	queued  sync.WaitGroup
	err     error // of queueing it
}

func newLink(device *gpu.Device, dir cuda.Direction, workers int) *link {
	// A group has to fill in less time than a worker takes over its other buffer.
	return &link{device: device, dir: dir, groupSize: min(max(workers/3, 1), 4)}
}

// join adds copies to a group, which the caller must await. They may not start until it does.
func (l *link) join(req *track.Request, copies []cuda.Copy) (*copyGroup, error) {
	l.mu.Lock()
	for l.forming != nil && l.forming.req != req {
		l.unlockAndSend()
		l.mu.Lock()
	}
	if l.forming == nil {
		if err := l.form(req); err != nil {
			l.mu.Unlock()
			return nil, err
		}
	}
	c := l.forming
	c.copies = append(c.copies, copies...)
	if c.members++; c.members == l.groupSize {
		l.unlockAndSend()
	} else {
		l.mu.Unlock()
	}
	return c, nil
}

func (l *link) form(req *track.Request) error {
	if l.stream == 0 {
		s, err := l.device.NewStream()
		if err != nil {
			return err
		}
		l.stream = s
	}
	if len(l.spare) == 0 {
		landed, err := l.device.NewEvent()
		if err != nil {
			return err
		}
		l.spare = append(l.spare, &copyGroup{landed: landed})
	}
	last := len(l.spare) - 1
	l.forming, l.spare = l.spare[last], l.spare[:last]
	l.forming.req = req
	l.forming.queued.Add(1)
	return nil
}

func (l *link) unlockAndSend() {
	c := l.forming
	l.forming = nil
	l.mu.Unlock()
	c.err = l.device.Enqueue(l.dir, c.copies, l.stream, c.landed)
	c.queued.Done()
}

// await returns when no copy of c is running, even after a failure.
func (l *link) await(c *copyGroup) error {
	if l.mu.Lock(); l.forming == c {
		l.unlockAndSend()
	} else {
		l.mu.Unlock()
	}
	c.queued.Wait()
	err := c.err
	switch {
	case err != nil:
	case l.dir == cuda.ToDevice && c.req.Bytes >= longRequestBytes:
		// The link has other buffers to copy meanwhile, so waking late costs nothing, and spinning would cost a CPU.
		err = l.device.PollEvent(c.landed)
	default:
		err = l.device.SyncEvent(c.landed)
	}
	if err != nil {
		l.device.Quiesce(l.stream)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if c.members--; c.members == 0 {
		c.req, c.copies, c.err = nil, c.copies[:0], nil
		l.spare = append(l.spare, c)
	}
	return err
}

// close runs when the workers have ended.
func (l *link) close() (err error) {
	for _, c := range l.spare {
		err = errors.Join(err, l.device.DestroyEvent(c.landed))
	}
	if l.stream != 0 {
		err = errors.Join(err, l.device.DestroyStream(l.stream))
	}
	return err
}
