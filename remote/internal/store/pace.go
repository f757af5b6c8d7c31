package store

import (
	"sync/atomic"
	"time"
)

const (
	leastPatience = 100 * time.Millisecond
	// firstPatience is for a server that has not been timed yet, and for metadata, which counts against a quota.
	firstPatience = time.Second
)

// A peak is the largest of recent measurements. It fades, so that it follows a server that changes.
type peak struct{ top atomic.Pointer[measurement] }

type measurement struct {
	value float64
	at    time.Time
}

// faded returns how much the measurement still counts for.
func (m *measurement) faded(now time.Time) float64 {
	const halvedAfter = 10 * time.Second
	if m == nil {
		return 0
	}
	return m.value * float64(halvedAfter) / float64(halvedAfter+max(now.Sub(m.at), 0))
}

func (p *peak) add(value float64, now time.Time) {
	if old := p.top.Load(); old == nil || value > old.faded(now) {
		p.top.CompareAndSwap(old, &measurement{value, now})
	}
}

// pace is what a server's answers have shown of its speed. A request is slow only in comparison with the others.
type pace struct {
	// wait is in nanoseconds. A mean would not do: a busy server has a few waits far above it, and repeating those
	// requests only makes it busier.
	wait peak
	rate peak // of one connection, in bytes a second
}

// patience returns how long a request may wait for its next byte before it is repeated.
func (p *pace) patience() time.Duration {
	longest := p.wait.top.Load()
	if longest == nil {
		return firstPatience
	}
	return max(2*time.Duration(longest.faded(time.Now())), leastPatience)
}

// lowestRate returns the bytes a second below which a new connection is likely to do better.
func (p *pace) lowestRate() float64 { return p.rate.top.Load().faded(time.Now()) / 32 }

// relax lowers the expectations after a repeated request was slow too: the cause is the server, and not the connection.
func (p *pace) relax(s stall) {
	now := time.Now()
	if s.bytes == 0 {
		p.wait.add(float64(s.waited), now)
	} else {
		p.rate.top.Store(&measurement{float64(s.bytes) / s.waited.Seconds(), now})
	}
}
