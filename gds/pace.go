package gds

import (
	"cmp"
	"sync"
	"time"
)

const (
	// A measurement is at least this many reads, after one for each reader has been discarded.
	readsPerSample = 16
	// The slower width is tried again when the faster has run this many times as long as that would lose.
	patience = 100
)

// A pace chooses how many workers read from the disk at once: all, or two. Storage that is far
// away or striped needs all of them. A virtual disk is often a copy by the host's CPU, which is faster
// into fewer buffers. Only measuring tells them apart.
type pace struct {
	mu      sync.Mutex
	freed   sync.Cond
	widths  [2]int
	rates   [2]float64 // bytes a second at each width; 0 until measured
	spans   [2]float64 // seconds that the last measurement of each took
	using   int        // index of the width in force
	faster  int        // index of the one that last measured faster
	since   float64    // seconds of measurements since the slower was tried
	readers int

	reads int // of the measurement in progress, the discarded ones too
	bytes int64
	busy  time.Duration
}

func newPace(workers int) *pace {
	p := &pace{widths: [2]int{workers, min(2, workers)}}
	p.freed.L = &p.mu
	return p
}

// join waits for a place among the readers. It waits only while others have one, and they must leave
// before they sleep, so work is never left without a worker.
func (p *pace) join() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.readers >= p.widths[p.using] {
		p.freed.Wait()
	}
	p.readers++
}

// leave gives up a place because there is no more to read from the disk, which spoils the measurement.
func (p *pace) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readers--
	p.restart()
	p.freed.Signal()
}

func (p *pace) restart() { p.reads, p.bytes, p.busy = 0, 0, 0 }

// stay counts a reader's read, and reports whether it keeps its place.
func (p *pace) stay(bytes int64, took time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	width := p.widths[p.using]
	if p.readers > width {
		p.readers--
		return false
	}
	if p.readers < width {
		return true
	}
	if p.reads++; p.reads > width {
		p.bytes, p.busy = p.bytes+bytes, p.busy+took
	}
	if p.reads >= width+max(width, readsPerSample) {
		// Completions come in bursts, so a clock would mislead. Each reader is always in a read, though.
		seconds := p.busy.Seconds() / float64(width)
		p.choose(float64(p.bytes)/seconds, seconds*float64(p.reads)/float64(p.reads-width))
	}
	return true
}

// choose takes a measurement of the width in force, which took span seconds, and picks the next width.
func (p *pace) choose(rate, span float64) {
	p.restart()
	p.spans[p.using] = span
	next, slower := p.faster, 1-p.faster
	if p.using == slower {
		if p.rates[slower], p.since = rate, 0; rate > p.rates[p.faster] {
			p.faster, next = slower, slower
		}
	} else {
		rate = (3*cmp.Or(p.rates[p.faster], rate) + rate) / 4
		p.rates[p.faster] = rate
		loss := p.spans[slower] * (1 - p.rates[slower]/rate)
		if p.since += span; p.since > patience*loss {
			next = slower
		}
	}
	if next != p.using {
		p.using = next
		p.freed.Broadcast()
	}
}
