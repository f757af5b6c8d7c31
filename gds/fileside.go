package gds

import (
	"runtime"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A fileSide moves parts between their files and a staging buffer. It makes no CUDA call.
type fileSide struct {
	cfg  *aio.Config
	lane *hostio.Lane[run]

	parts []part // of the move in progress
	tally *route.Tally

	fewCPUs bool
	filled  bool // it has waited for the disk to fill the page cache

	// Go gives away the P of a goroutine that is in a system call or yields. With every P busy, getting one back takes
	// 10 ms, for each block. A worker that has met this keeps its P for cached reads, and so gets its fair share.
	// It does not do so always, as then a load would keep the program's other goroutines waiting.
	keepPUntil time.Time
	keepP      bool
}

const (
	slowMove  = 3 * time.Millisecond // several times what a cached block takes
	slowYield = time.Millisecond
	keepPFor  = 100 * time.Millisecond

	// Bytes are copied and summed so many at a time. With their source, they fit in a core's own cache. They also stay in the
	// shared one, from which the GPU fetches them a sixth faster than from memory: Go's copy of 2 MiB would bypass it.
	copiedBytes = 128 << 10
	// With fewer CPUs than this the copying is the limit, and not the link.
	ampleCPUs = 6
)

// A run is one file operation: it starts at byte at of the staging buffer, within parts[first].
type run struct{ first, at int }

func (s *fileSide) init(cfg *aio.Config, engines *hostio.Engines) {
	s.cfg, s.fewCPUs = cfg, runtime.GOMAXPROCS(0) < ampleCPUs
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
	s.parts, s.tally, s.keepP, s.filled = parts, t, began.Before(s.keepPUntil), false
	for i := range parts {
		parts[i].n = parts[i].Len
	}
	var mapped bool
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
		if !write && !p.spacing.Strided() && s.cfg.Engine <= aio.EngineThreads {
			done = s.copyMapped(first, buf)
			mapped = mapped || done > 0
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
	if took := time.Since(began); took > slowMove && !write && t.Bytes[route.Direct] == direct && !s.filled {
		s.keepPUntil = began.Add(took + keepPFor)
	} else if mapped && !s.keepP {
		s.spread() // which gives the program's other goroutines the turn that a system call would have
	}
}

// copyMapped fills the start of buf straight from the page cache, and returns its length. Bytes that are read only for
// their checksums are summed where they lie, and never copied.
func (s *fileSide) copyMapped(first int, buf []byte) int {
	t := s.transfer(&s.parts[first], false, buf)
	t.RunMapped(func(cached []byte) {
		staging := buf[t.N:]
		s.eachPart(run{first, s.parts[first].at + t.N}, len(cached), func(p *part, pos int64, from, to int) {
			for n := 0; from < to; from, pos = from+n, pos+int64(n) {
				n = min(to-from, copiedBytes)
				switch source := cached[from : from+n]; {
				case p.extra().Keep != nil:
					p.req.Sum(p.Index, pos, source)
					p.req.CopyKept(p.Index, pos, staging[from:], source)
				case (s.fewCPUs || p.host != nil && !p.extra().Indirect()) && !p.summed():
					hostmem.CopyUncached(staging[from:], source)
				default:
					copy(staging[from:], source)
					p.req.Sum(p.Index, pos, staging[from:from+n])
				}
			}
		})
	})
	s.tally.Add(&t.Tally)
	s.filled = s.filled || t.Filled
	return t.N
}

// transfer returns the file operation for buf, which begins with p.
func (s *fileSide) transfer(p *part, write bool, buf []byte) hostio.Transfer {
	return hostio.Transfer{
		File: p.file.host, Write: write, Buf: buf, Off: p.off,
		Spacing: p.spacing, Shared: p.shared, Urgent: s.lane.Urgent, KeepP: s.keepP,
		Fill: p.extra().Fill, Map: p.mapped(),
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
	s.filled = s.filled || t.Filled
	if req := s.parts[r.first].req; req != nil && req.Extras != nil {
		s.eachPart(r, t.N, func(p *part, pos int64, from, to int) { req.Sum(p.Index, pos, t.Buf[from:to]) })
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

// eachPart cuts the first n bytes of r where its parts end. It gives visit their place in the part's extent, and in the run.
func (s *fileSide) eachPart(r run, n int, visit func(p *part, pos int64, from, to int)) {
	for i := r.first; i < len(s.parts) && s.parts[i].at < r.at+n; i++ {
		p := &s.parts[i]
		if from, to := max(p.at, r.at), min(p.at+int(p.Len), r.at+n); from < to {
			visit(p, p.Pos+int64(from-p.at), from-r.at, to-r.at)
		}
	}
}
