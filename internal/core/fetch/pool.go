package fetch

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	// A long span spreads a request's delay over more bytes. Short ones keep every connection busy to the end.
	minSpanBytes, maxSpanBytes = 2 << 20, 32 << 20
	// Each request leaves some garbage, so connections that take no time over a span get longer ones.
	maxFastSpanBytes = 64 << 20
	// Requests below this size take turns with the others, so that they never wait for the whole of a large one.
	smallRequestBytes = 1 << 20
	// maxRunning bounds the fetches of a handle that has very many sources.
	maxRunning = 2 * maxWidth
	// hostWindowsBytes is the memory for windows that are gathered into host memory.
	hostWindowsBytes = 32 << 20
)

// A Range is where one extent of a request comes from and goes.
type Range struct {
	File *File  // nil for an extent of a local file
	Host []byte // nil for one that goes to the GPU
}

// A Pool runs the fetches of one handle. The zero Pool is ready for use, and holds nothing while it is idle.
//
// The sources that have work share the pool's width equally. Each is held only to its own share, so one that
// hangs keeps no other waiting.
type Pool struct {
	// WindowsBytes is the most memory for the bytes that are on their way. It is zero for a host handle.
	WindowsBytes int64

	fetches sync.WaitGroup
	mu      sync.Mutex
	waiting []*File // those that have jobs
	running int
	width   width
}

// A job is what is left of one request in one file. It holds the request.
type job struct {
	pieces
	file     *File
	ranges   []Range
	newStage func() Stage
	line     *[]*job
	unwatch  func() bool
	bytes    int64 // of the file's queuedBytes
}

// Push queues the extents of req that have a File. The caller keeps its hold. newStage is for those without Host.
func (p *Pool) Push(req *track.Request, ranges []Range, newStage func() Stage) {
	var jobs []*job
	byFile := map[*File]*job{}
	for i, r := range ranges {
		e := &req.Extents[i]
		if r.File == nil || e.Stopped() {
			continue
		}
		present := e.PackedBefore(r.File.size)
		if present < e.Len {
			req.Record(track.Piece{Index: i, Pos: present}, 0, io.EOF)
		}
		if present == 0 {
			continue
		}
		j := byFile[r.File]
		if j == nil {
			j = &job{pieces: pieces{req: req}, file: r.File, ranges: ranges, newStage: newStage}
			byFile[r.File], jobs = j, append(jobs, j)
		}
		j.list = append(j.list, track.Piece{Index: i, Len: present})
	}
	for _, j := range jobs {
		slices.SortStableFunc(j.list, func(a, b track.Piece) int { return cmp.Compare(j.start(a), j.start(b)) })
		j.bytes = j.spanBytes()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running == 0 {
		p.width.wake(time.Now())
	}
	for _, j := range jobs {
		p.enqueue(j)
	}
	p.dispatch()
}

func (p *Pool) enqueue(j *job) {
	f := j.file
	if f.idle() {
		p.waiting = append(p.waiting, f)
	}
	j.line = &f.large
	if j.req.Bytes < smallRequestBytes {
		j.line = &f.small
	}
	*j.line = append(*j.line, j)
	f.queuedBytes += j.bytes
	j.req.Hold()
	j.unwatch = context.AfterFunc(j.req.Context, func() { p.cancel(j) })
}

func (f *File) idle() bool { return len(f.small)+len(f.large) == 0 }

// remove reports whether j was still queued. If so, the caller has its hold.
func (p *Pool) remove(j *job) bool {
	at := slices.Index(*j.line, j)
	if at < 0 {
		return false
	}
	*j.line = slices.Delete(*j.line, at, at+1)
	j.file.queuedBytes -= j.bytes
	j.unwatch()
	if j.file.idle() {
		p.waiting = slices.DeleteFunc(p.waiting, func(f *File) bool { return f == j.file })
	}
	return true
}

func (p *Pool) cancel(j *job) {
	p.mu.Lock()
	queued := p.remove(j)
	p.dispatch()
	p.mu.Unlock()
	if queued {
		j.fail(track.Cancelled(j.req.Context))
		j.req.Release(nil)
	}
}

// dispatch starts fetches until every file has its share, or no more work.
func (p *Pool) dispatch() {
	for i := 0; i < len(p.waiting) && p.running < maxRunning; {
		f := p.waiting[i]
		share := (p.width.now + len(p.waiting) - 1) / len(p.waiting)
		if f.running >= share {
			i++
			continue
		}
		p.start(f, share)
		if f.idle() {
			i = 0 // the others' shares have grown
		}
	}
}

func (p *Pool) start(f *File, share int) {
	line := f.large
	if len(line) == 0 || f.smallsTurn && len(f.small) > 0 {
		line = f.small
	}
	f.smallsTurn = !f.smallsTurn
	j := line[0]
	longest := int64(maxSpanBytes)
	if p.width.fast {
		longest = maxFastSpanBytes
	}
	limit := min(max(f.queuedBytes/int64(share), minSpanBytes), longest)
	if f.streamer == nil {
		limit = p.windowBytes(p.width.now, j.ranges[j.list[0].Index].Host == nil)
	}
	next := &fetch{pool: p, job: j, pieces: j.cutSpan(limit), width: p.width.now}
	taken := min(next.spanBytes(), j.bytes)
	j.bytes -= taken
	f.queuedBytes -= taken
	if len(j.list) == 0 {
		p.remove(j) // the fetch inherits the job's hold
	} else {
		j.req.Hold()
	}
	f.running++
	p.running++
	p.fetches.Go(next.run)
}

// windowBytes gives each fetch room for two windows: one that fills while the other is copied. An eighth is left for
// other sources, in case all of those hang.
//
// A wide pool has more fetches than staging for windows that are worth a call of the driver. They take turns, and their
// sockets hold what arrives meanwhile.
func (p *Pool) windowBytes(width int, toGPU bool) int64 {
	const leastOnHost, leastToGPU, most = 128 << 10, 384 << 10, 8 << 20
	room, least := cmp.Or(p.WindowsBytes, hostWindowsBytes), int64(leastOnHost)
	if toGPU {
		least = min(max(room/64, least), leastToGPU)
	}
	even := max(room*7/16/int64(width), least) &^ (hostmem.MaxAlign - 1)
	return min(even, most, room)
}

// arrived counts a window, and returns the width. delay is what the fetch waited for its first one, or 0.
func (p *Pool) arrived(bytes int64, delay time.Duration) (width int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.width.now
	p.width.count(time.Now(), bytes, delay, len(p.waiting) > 0)
	if p.width.now > before {
		p.dispatch()
	}
	return p.width.now
}

func (p *Pool) finished(f *File) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.running--
	p.running--
	p.dispatch()
}

// Close waits for the pool's goroutines. No request may be pending.
func (p *Pool) Close() { p.fetches.Wait() }
