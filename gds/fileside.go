package gds

import (
	"runtime"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A fileSide moves parts between their files and a staging buffer. It makes no CUDA call.
type fileSide struct {
	cfg  *aio.Config
	lane *hostio.Lane[run]

	parts []part // of the move in progress
	tally *route.Tally

	// Go gives away the P of a goroutine that is in a system call. With every P busy, getting one back takes
	// 10 ms, for each block. A worker that has met this keeps its P for cached reads, and so gets its fair share.
	// It does not do so always, as then a load would keep the program's other goroutines waiting.
	keepPUntil time.Time
	keepP      bool
}

const (
	slowMove  = 3 * time.Millisecond // several times what a cached block takes
	slowYield = time.Millisecond
	keepPFor  = 100 * time.Millisecond

	// Cached bytes that are to be summed are read so many at a time. With their source, they fit in a core's own cache.
	summedBytes = 256 << 10
)

// A run is one file operation: it starts at byte at of the staging buffer, within parts[first].
type run struct{ first, at int }

func (s *fileSide) init(cfg *aio.Config, engines *hostio.Engines) {
	s.cfg = cfg
	s.lane = hostio.NewLane(engines, s.finish)
	s.lane.Batched = true
}

// spread is for a worker that has just woken. Go queues it on the P that woke it, with all the others, and no
// busy P takes it from there. Yielding puts it where any P finds it, and shows whether one is free.
func (s *fileSide) spread() {
	began := time.Now()
	runtime.Gosched()
	if took := time.Since(began); took > slowYield {
		s.keepPUntil = began.Add(took + keepPFor)
	}
}

// move sets the count and the error of each part.
func (s *fileSide) move(write bool, parts []part, staging []byte, t *route.Tally) {
	began, direct := time.Now(), t.Bytes[route.Direct]
	s.parts, s.tally, s.keepP = parts, t, began.Before(s.keepPUntil)
	for i := range parts {
		parts[i].n = parts[i].Len
	}
	var keptP bool
	for first := 0; first < len(parts); {
		last := first
		for last+1 < len(parts) && parts[last+1].follows(&parts[last]) {
			last++
		}
		p := &parts[first]
		buf := staging[p.at : parts[last].at+int(parts[last].Len)]
		block := int64(s.cfg.BlockSize)
		if !write {
			block = p.file.host.ReadBlock((*hostio.Config)(s.cfg), p.off, int64(len(buf)))
		}
		var done int
		if !write && p.summed() && !p.spacing.Strided() && s.cfg.Engine <= aio.EngineThreads {
			done = s.readAndSum(first, buf)
			keptP = keptP || done > 0
		}
		lone := first == 0 && last == len(parts)-1 && int64(len(buf)) <= block && done == 0
		if lone && s.cfg.Engine <= aio.EngineThreads && !p.file.host.InOrder() {
			// A queue would only hand a lone operation to someone else.
			alone := s.transfer(p, write, buf)
			alone.Run()
			s.finish(&alone, run{first, p.at})
			break
		}
		s.start(write, first, buf, done, block)
		first = last + 1
	}
	s.lane.Drain()
	s.parts, s.tally = nil, nil
	if took := time.Since(began); took > slowMove && !write && t.Bytes[route.Direct] == direct {
		s.keepPUntil = began.Add(took + keepPFor)
	} else if keptP && !s.keepP {
		s.spread() // which gives the program's other goroutines the turn that a system call would have
	}
}

// readAndSum reads the start of buf that is cached, and returns its length. So many short system calls would have the
// scheduler take and give back the P all the time.
func (s *fileSide) readAndSum(first int, buf []byte) int {
	p := &s.parts[first]
	t := s.transfer(p, false, buf)
	t.RunCached(summedBytes, func(from int) { s.sum(buf[from:t.N], run{first, p.at + from}) })
	s.tally.Add(&t.Tally)
	return t.N
}

// transfer returns the file operation for buf, which begins with p.
func (s *fileSide) transfer(p *part, write bool, buf []byte) hostio.Transfer {
	return hostio.Transfer{
		File: p.file.host, Write: write, Buf: buf, Off: p.off,
		Spacing: p.spacing, Shared: p.shared, Urgent: s.lane.Urgent, KeepP: s.keepP,
	}
}

// start cuts buf, which begins with parts[first], into blocks, but for its first done bytes.
func (s *fileSide) start(write bool, first int, buf []byte, done int, block int64) {
	p := &s.parts[first]
	t := s.transfer(p, write, buf)
	if p.spacing.Strided() {
		s.startRows(&t, run{first, p.at}, block)
		return
	}
	mask := p.file.host.Align - 1
	block = (block + mask) &^ mask
	for done < len(buf) {
		t.Off = p.off + int64(done)
		n := min(len(buf)-done, int(block-t.Off&mask))
		t.Buf = buf[done : done+n]
		s.lane.Start(&t, run{first, p.at + done})
		done += n
	}
}

// startRows starts t whole or, if its file wants smaller blocks, in groups of rows.
func (s *fileSide) startRows(t *hostio.Transfer, r run, block int64) {
	buf, off, group := t.Buf, t.Off, len(t.Buf)
	if block < int64(s.cfg.BlockSize) {
		group = int(max(block/t.Spacing.Size, 1) * t.Spacing.Size)
	}
	for done := 0; done < len(buf); done += group {
		t.Buf, t.Off = buf[done:min(done+group, len(buf))], off+t.Spacing.Distance(int64(done))
		s.lane.Start(t, run{r.first, r.at + done})
	}
}

// finish gives the failure of a run to each part that has bytes in what the run did not move.
func (s *fileSide) finish(t *hostio.Transfer, r run) {
	s.tally.Add(&t.Tally)
	if req := s.parts[r.first].req; req != nil && req.Extras != nil {
		s.sum(t.Buf[:t.N], r)
	}
	if t.Err == nil {
		return
	}
	from, to := r.at+t.N, r.at+len(t.Buf)
	for i := r.first; i < len(s.parts) && s.parts[i].at < to; i++ {
		p := &s.parts[i]
		if n := int64(max(from-p.at, 0)); n < p.n {
			p.n, p.err = n, t.Err
		}
	}
}

// sum passes on what a run has moved, part by part.
func (s *fileSide) sum(moved []byte, r run) {
	for i := r.first; i < len(s.parts) && s.parts[i].at < r.at+len(moved); i++ {
		p := &s.parts[i]
		if from, to := max(p.at, r.at), min(p.at+int(p.Len), r.at+len(moved)); from < to {
			p.req.Sum(p.Index, p.Pos+int64(from-p.at), moved[from-r.at:to-r.at])
		}
	}
}
