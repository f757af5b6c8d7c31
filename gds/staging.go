package gds

import (
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A stager is one worker's share of the staged pipeline: two pinned buffers. It reads into one while
// the other crosses to the GPU.
type stager struct {
	h      *Handle
	files  fileSide
	memory *stagingMemory
	slots  [slotsPerWorker]slot
	next   int // the slot to use next, which is the one that has waited longest
	copies []cuda.Copy
}

type slot struct {
	copies *copyGroup
	req    *track.Request // set, and held, while the copies of a read are in flight
	parts  []part
}

func (s *stager) init(h *Handle, worker int) {
	s.h, s.memory = h, &h.staging[worker]
	s.files.init(&h.cfg.IO, h.engines)
}

// move stages parts, which fit in one buffer, or in both of an idle stager if double is set. A read is
// recorded once its copies have landed, which may be in a later call.
func (s *stager) move(req *track.Request, parts []part, double bool, t *route.Tally) {
	if s.idle() {
		s.next = 0
	}
	sl := &s.slots[s.next]
	s.settle(sl)
	if req.Bytes >= longRequestBytes && !s.memory.pageable {
		s.h.pinningAll.Do(func() { _ = s.h.pinAllStaging() }) // every worker will need its own, and tries again if this fails
	}
	staging, err := s.memory.get(s.h)
	if err != nil {
		record(req, parts, err, t)
		return
	}
	if !double {
		staging = staging[s.next*s.h.slotBytes:][:s.h.slotBytes]
	}
	layOut(parts, len(staging))
	if req.Write {
		record(req, parts, s.write(req, parts, staging, t), t)
		return
	}
	s.files.move(false, parts, staging, t)
	s.copies = appendCopies(s.copies[:0], parts, staging)
	c, err := s.h.toDevice.join(req, s.copies)
	if err != nil {
		record(req, parts, err, t)
		return
	}
	req.Hold()
	sl.req, sl.copies, sl.parts = req, c, append(sl.parts, parts...)
	if double {
		s.settle(sl)
	} else {
		s.next = (s.next + 1) % len(s.slots)
	}
}

// write does not overlap its two halves. The link is some twenty times as fast as a write, and the
// other workers keep the disk busy meanwhile.
func (s *stager) write(req *track.Request, parts []part, staging []byte, t *route.Tally) error {
	if p := &parts[0]; len(parts) == 1 && p.host != nil {
		p.at, staging = 0, p.host[p.Pos:]
	} else if err := s.download(req, parts, staging); err != nil {
		return err
	}
	s.files.move(true, parts, staging, t)
	return nil
}

// download fills the staging with the parts, from the GPU or from the caller's host memory.
func (s *stager) download(req *track.Request, parts []part, staging []byte) error {
	for i := range parts {
		p := &parts[i]
		if p.n = p.Len; p.host != nil {
			copy(staging[p.at:][:p.Len], p.host[p.Pos:])
		}
	}
	if s.copies = appendCopies(s.copies[:0], parts, staging); len(s.copies) == 0 {
		return nil
	}
	c, err := s.h.toHost.join(req, s.copies)
	if err != nil {
		return err
	}
	return s.h.toHost.await(c)
}

// lend returns both buffers, until the next move.
func (s *stager) lend() ([]byte, error) {
	s.drain()
	return s.memory.get(s.h)
}

// sumOnGPU sums a part that cuFile has moved.
func (s *stager) sumOnGPU(req *track.Request, p part) error {
	staging, err := s.lend()
	if err == nil {
		err = s.download(req, []part{p}, staging)
	}
	if err == nil {
		req.Sum(p.Index, p.Pos, staging[:p.Len])
	}
	return err
}

// record enters the outcome of staged parts, or err for all of them.
func record(req *track.Request, parts []part, err error, t *route.Tally) {
	for i := range parts {
		p := &parts[i]
		if err != nil {
			req.Record(p.Piece, 0, err)
			continue
		}
		req.Record(p.Piece, p.n, p.err)
		if _, crossed := req.Kept(p.Index, p.Pos, p.n); p.buf != nil {
			t.Bytes[route.Staged] += crossed
		}
	}
}

// settle ends the read in sl, if there is one.
func (s *stager) settle(sl *slot) {
	req := sl.req
	if req == nil {
		return
	}
	var t route.Tally
	record(req, sl.parts, s.h.toDevice.await(sl.copies), &t)
	clear(sl.parts)
	*sl = slot{parts: sl.parts[:0]}
	req.Release(&t)
}

func (s *stager) idle() bool { return s.slots[0].req == nil && s.slots[1].req == nil }

// drain waits for every copy.
func (s *stager) drain() {
	for i := range s.slots {
		s.settle(&s.slots[(s.next+i)%len(s.slots)])
	}
}

// A request of this size loses little by waiting for two more chunks, and the link gains by it.
const longRequestBytes = 64 << 20

// drainOthers keeps a small request whose bytes have all but arrived from waiting for next's disk. Before a write it
// ends a long one too: writes use only one buffer, so the read in the other would wait for all of them.
func (s *stager) drainOthers(next *track.Request) {
	for i := range s.slots {
		if sl := &s.slots[i]; sl.req != nil && sl.req != next && (next.Write || sl.req.Bytes < longRequestBytes) {
			s.settle(sl)
		}
	}
}

func (s *stager) close() error { return s.files.lane.Close() }
