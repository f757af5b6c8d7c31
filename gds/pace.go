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
	// Few readers reach their speed only after some hundreds of MiB. So unless they are far behind, their
	// trial has several measurements, they win a near tie, and they are then left alone for a while.
	farBehind, maxTries, favour, settledSeconds = 0.75, 6, 1.03, 3
)

// A width is a number of readers that a pace chooses between.
type width int

const (
	all width = iota
	few
)

// A pace chooses how many workers read from the disk at once: all, or two. Storage that is far
// away or striped needs all of them. A virtual disk is often a copy by the host's CPU, which is faster
// into fewer buffers. Only measuring tells them apart.
type pace struct {
	mu      sync.Mutex
	freed   sync.Cond
	widths  [2]int     // readers
	rates   [2]float64 // bytes a second at each width; 0 until measured
	spans   [2]float64 // seconds that the last trial of each took
	using   width
	faster  width   // using is on trial if it is the other
	tries   int     // measurements of that trial
	since   float64 // seconds of measurements since the slower was tried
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
// It ends a trial too, which would otherwise last for as long as the work comes in short bursts.
func (p *pace) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readers--
	p.restart()
	if p.using == p.faster {
		p.freed.Signal()
	} else {
		p.using = p.faster
		p.freed.Broadcast()
	}
}

func (p *pace) restart() { p.reads, p.bytes, p.busy = 0, 0, 0 }

// stay counts a reader's read, and reports whether it keeps its place.
func (p *pace) stay(bytes int64, took time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	limit := p.widths[p.using]
	if p.readers > limit {
		p.readers--
		return false
	}
	if p.readers < limit {
		return true
	}
	if p.reads++; p.reads > limit {
		p.bytes, p.busy = p.bytes+bytes, p.busy+took
	}
	if p.reads >= limit+max(limit, readsPerSample) {
		// Completions come in bursts, so a clock would mislead. Each reader is always in a read, though.
		seconds := p.busy.Seconds() / float64(limit)
		p.choose(float64(p.bytes)/seconds, seconds*float64(p.reads)/float64(p.reads-limit))
	}
	return true
}

// choose takes a measurement of the width in force, which took span seconds, and picks the next width.
func (p *pace) choose(rate, span float64) {
	p.restart()
	if p.using == few {
		rate *= favour
	}
	if p.using != p.faster {
		p.judgeTrial(rate, span)
	} else {
		rate = (3*cmp.Or(p.rates[p.faster], rate) + rate) / 4
		p.rates[p.faster] = rate
		slower := 1 - p.faster
		loss := p.spans[slower] * (1 - p.rates[slower]/rate)
		p.since += span
		settling := p.using == few && p.since < settledSeconds && rate > farBehind*p.rates[all]
		if p.since > patience*loss && !settling {
			p.using, p.spans[slower], p.tries = slower, 0, 0
		}
	}
	if p.readers < p.widths[p.using] {
		p.freed.Broadcast()
	}
}

func (p *pace) judgeTrial(rate, span float64) {
	p.rates[p.using], p.since = rate, 0
	p.spans[p.using] += span
	p.tries++
	switch best := p.rates[p.faster]; {
	case rate > best:
		p.faster = p.using
		p.spans[1-p.using] = cmp.Or(p.spans[1-p.using], span)
	case p.using == all || rate < farBehind*best || p.tries == maxTries:
		p.using = p.faster
	}
}
