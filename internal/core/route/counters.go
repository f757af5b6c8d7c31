package route

import (
	"log/slog"
	"sync"
	"sync/atomic"
)

// Counters add up the requests of one handle.
type Counters struct {
	Logger *slog.Logger // told of the first fallback of each reason; may be nil
	Pinned atomic.Int64

	reads, writes, errors atomic.Int64
	read, written         atomic.Int64
	bytes, requests       [numPaths]atomic.Int64
	hotReads, hotBytes    atomic.Int64
	fallbacks             sync.Map                      // Reason to *atomic.Int64
	logged                atomic.Pointer[chan struct{}] // closed when the Logger has taken every record so far
}

// Stats has the fields of aio.Stats, and converts to it.
type Stats struct {
	Reads, Writes           int64
	BytesRead, BytesWritten int64
	Errors                  int64
	InFlight                int64
	PinnedBytes             int64
	BytesByPath             map[string]int64
	RequestsByPath          map[string]int64
	Fallbacks               map[Reason]int64
}

// Count adds one finished request.
func (c *Counters) Count(write bool, n int64, failed bool, t *Tally) {
	if write {
		c.writes.Add(1)
		c.written.Add(n)
	} else {
		c.reads.Add(1)
		c.read.Add(n)
	}
	if failed {
		c.errors.Add(1)
	}
	for p, moved := range &t.Bytes {
		if moved != 0 {
			c.bytes[p].Add(moved)
			c.requests[p].Add(1)
		}
	}
	for _, f := range t.Notes() {
		c.Fallback(f)
	}
}

// CountHot is Count for a small cached read on the caller's goroutine, where each addition shows.
func (c *Counters) CountHot(n int) {
	c.hotReads.Add(1)
	c.hotBytes.Add(int64(n))
}

// Fallback counts one fallback.
func (c *Counters) Fallback(f *Fallback) {
	count, known := c.fallbacks.Load(f.Reason)
	if !known {
		count, known = c.fallbacks.LoadOrStore(f.Reason, new(atomic.Int64))
	}
	count.(*atomic.Int64).Add(1)
	if !known && c.Logger != nil {
		c.log(f)
	}
}

// Snapshot reads the counters.
func (c *Counters) Snapshot() Stats {
	s := Stats{
		Reads: c.reads.Load(), Writes: c.writes.Load(),
		BytesRead: c.read.Load(), BytesWritten: c.written.Load(),
		Errors: c.errors.Load(), PinnedBytes: c.Pinned.Load(),
		BytesByPath: map[string]int64{}, RequestsByPath: map[string]int64{}, Fallbacks: map[Reason]int64{},
	}
	for p := range numPaths {
		if n := c.requests[p].Load(); n != 0 {
			s.RequestsByPath[p.String()] = n
			s.BytesByPath[p.String()] = c.bytes[p].Load()
		}
	}
	if reads, bytes := c.hotReads.Load(), c.hotBytes.Load(); reads != 0 {
		s.Reads += reads
		s.BytesRead += bytes
		for _, p := range []Path{Buffered, Threads} {
			s.RequestsByPath[p.String()] += reads
			s.BytesByPath[p.String()] += bytes
		}
	}
	for reason, count := range c.fallbacks.Range {
		s.Fallbacks[reason.(Reason)] = count.(*atomic.Int64).Load()
	}
	return s
}
