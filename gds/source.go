package gds

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/fetch"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// OpenSource is [aio.Handle.OpenSource] for this handle. The source fills staging memory, so [ModeDirect] and
// [ModeCuFile] refuse it. A [Stream]'s Start waits for the whole of a read from a source.
//
// Sources have a quarter of StagingBytes, out of the streams' half. If the handle has made a stream before its first
// source, that memory is not pinned.
func (h *Handle) OpenSource(name string, src aio.Source) (*File, error) {
	f := &File{h: h, host: &hostio.File{}}
	var err error
	if f.source, err = fetch.Open(h.ledger, &f.host.File, name, src); err != nil {
		return nil, err
	}
	err = f.host.Do("open", func() error {
		if h.cfg.Mode.forcesCuFile() {
			return unavailable(h.cfg.Mode, errors.New("cuFile reads only files, and this is a source"))
		}
		return h.sources.start(h)
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// A sourceSide is what a handle's sources share.
type sourceSide struct {
	pool fetch.Pool

	mu     sync.Mutex
	memory []byte // nil until the first source
	free   func() error
	arena  *arena
}

// maxWindows is more than the fetches of a pool can hold.
const maxWindows = 1 << 12

func (s *sourceSide) start(h *Handle) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory != nil {
		return nil
	}
	size := int(h.cfg.StagingBytes/4) &^ (hostmem.MaxAlign - 1)
	var err error
	if s.memory, s.free, err = h.streams.cede(h, size); err != nil {
		return err
	}
	s.arena = newArena(size, maxWindows)
	s.pool.WindowsBytes = int64(size)
	return nil
}

// close runs when no request is pending.
func (s *sourceSide) close() error {
	s.pool.Close()
	if s.memory == nil {
		return nil
	}
	return s.free()
}

// cede returns size bytes of staging, which are pinned unless the streams have taken all that may be.
func (s *streamSide) cede(h *Handle, size int) (memory []byte, free func() error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory != nil {
		mapping, err := hostmem.Map(size, h.device.NUMANode)
		if err != nil {
			return nil, nil, fmt.Errorf("map %d bytes of staging memory: %w", size, err)
		}
		return mapping.Bytes, mapping.Unmap, nil
	}
	pinned, err := h.device.Pin(size, &h.ledger.Counters.Pinned)
	if err != nil {
		return nil, nil, err
	}
	s.cededBytes = size
	return pinned.Bytes, pinned.Free, nil
}

// push queues a plain request, and takes over its first hold.
func (h *Handle) push(req *track.Request, ranges []RowRange) {
	if req.Fetched {
		fetched := make([]fetch.Range, len(ranges))
		for i, r := range ranges {
			if r.File != nil {
				fetched[i] = fetch.Range{File: r.File.source, Host: r.Host}
			}
		}
		h.sources.pool.Push(req, fetched, func() fetch.Stage { return &sourceStage{h: h, req: req, ranges: ranges} })
	}
	h.queue.Push(req, ranges)
}

// A sourceStage borrows staging for one window at a time. It fills one while the one before crosses the link.
type sourceStage struct {
	h      *Handle
	req    *track.Request
	ranges []RowRange

	filling  lease // empty if there is none
	crossing lease
	parts    []part // of crossing
	group    *copyGroup
	copies   []cuda.Copy
	landed   route.Tally // what Window had to settle
}

func (s *sourceStage) Window(ctx context.Context, n int64) (_ []byte, err error) {
	side := &s.h.sources
	var ok bool
	if s.filling, ok = side.arena.reserveNow(int(n)); !ok {
		s.settle(&s.landed) // fetches that waited with a window in hand could wait for each other
		if s.filling, err = side.arena.reserve(ctx, int(n)); err != nil {
			return nil, err
		}
	}
	return side.memory[s.filling.start:][:n:n], nil
}

func (s *sourceStage) Send(pieces []fetch.Placed, t *route.Tally) {
	s.settle(t)
	s.crossing, s.filling = s.filling, lease{}
	for _, p := range pieces {
		s.parts = append(s.parts, part{Piece: p.Piece, req: s.req, buf: s.ranges[p.Index].Buf, at: s.crossing.start + int(p.At), n: p.Len})
	}
	s.copies = appendCopies(s.copies[:0], s.parts, s.h.sources.memory)
	var err error
	if s.group, err = s.h.toDevice.join(s.req, s.copies); err != nil {
		s.finish(err, t)
	}
}

func (s *sourceStage) Drain(t *route.Tally) {
	s.settle(t)
	t.Add(&s.landed)
	s.landed = route.Tally{}
	if s.filling.n > 0 {
		s.h.sources.arena.release(s.filling)
		s.filling = lease{}
	}
}

// settle waits for the window that is crossing, if there is one.
func (s *sourceStage) settle(t *route.Tally) {
	if s.group != nil {
		s.finish(s.h.toDevice.await(s.group), t)
	}
}

func (s *sourceStage) finish(err error, t *route.Tally) {
	record(s.req, s.parts, err, t)
	s.h.sources.arena.release(s.crossing)
	s.parts, s.group = s.parts[:0], nil
}
