package fetch

import "time"

const (
	minWidth, maxWidth = 16, 256
	// A wider pool is kept if it gains this much. If doubling gave nearly double, the next step is twice as long.
	worthwhileGain, linearGain = 1.15, 1.6
	keptOfBest                 = 0.97 // for each sample
	minSample                  = 25 * time.Millisecond
	// After a trial that failed, the next comes after twice as many samples as this one did. One that lost speed, which a
	// busy server does, gets a long rest at once.
	firstRest, longRest, maxRest = 4, 16, 256
	// Connections that are each this fast are more likely short of CPUs than of company, so trials are short and rare.
	fastBytesPerSecond = 200e6
	// A pool that has been idle this long may be used for another server.
	forgetAfter = 5 * time.Second
)

// A width finds how many fetches to run at once. An object store gives each connection little, and wants a hundred.
// A thin line, or a server on the same machine, only loses by them. So it widens for as long as that pays.
type width struct {
	now         int
	proven      int           // the width before the trial; the same as now if there is none
	rate        float64       // bytes a second at that width
	provenDelay time.Duration // the delay before the trial
	rest        int           // samples until the next trial
	rested      int           // what rest began with
	fast        bool          // each connection was, in the last sample

	delay   time.Duration // from the start of a fetch to its first window, smoothed
	last    time.Time     // of the latest window
	from    time.Time     // the start of the sample, which is in the future while new fetches get going
	bytes   int64
	windows int
}

// wake is called when an idle pool gets work.
func (w *width) wake(now time.Time) {
	if w.now == 0 || now.Sub(w.last) > forgetAfter {
		*w = width{proven: minWidth}
	}
	w.now, w.last = w.proven, now
	w.restart(time.Time{})
}

// restart begins a sample at from, or with the next window if that is zero.
func (w *width) restart(from time.Time) { w.from, w.bytes, w.windows = from, 0, 0 }

// count takes a window that has arrived. busy says that work is waiting, without which the rate means nothing.
func (w *width) count(now time.Time, bytes int64, delay time.Duration, busy bool) {
	w.last = now
	switch {
	case delay == 0:
	case w.delay == 0:
		w.delay = delay
	default:
		w.delay += (min(delay, 2*w.delay) - w.delay) / 8 // a stall says little about the others
	}
	switch {
	case !busy:
		w.restart(time.Time{})
		return
	case w.from.IsZero():
		w.restart(now.Add(w.delay / 2)) // the first windows come in a burst
		return
	case now.Before(w.from):
		return
	}
	w.bytes += bytes
	w.windows++
	if took := now.Sub(w.from); took >= max(2*w.delay, minSample) && w.windows >= 2*w.now {
		w.judge(now, float64(w.bytes)/took.Seconds())
	}
}

// judge takes a sample of the width in force, and picks the next.
func (w *width) judge(now time.Time, rate float64) {
	w.fast = rate/float64(w.now) >= fastBytesPerSecond
	step := 2
	switch gain := rate / w.rate; {
	case w.now == w.proven:
		w.rest--
		rate = max(rate, w.rate*keptOfBest) // so that a trial does not win against a bad moment
	case gain < worthwhileGain || gain < linearGain && w.delay > w.provenDelay*4/3:
		// Longer delays tell a full server or line from a gain by chance.
		rate = w.rate
		w.rested = min(max(2*w.rested, firstRest), maxRest)
		if w.fast || gain < 1 {
			w.rested = max(w.rested, longRest)
		}
		w.now, w.rest = w.proven, w.rested
	default:
		if gain >= linearGain*float64(w.now)/float64(2*w.proven) && !w.fast {
			step = 4
		}
		w.proven, w.rested = w.now, 0
	}
	w.rate = rate
	if w.rest <= 0 {
		w.provenDelay = w.delay
	}
	w.restart(now)
	if w.rest <= 0 && w.now < maxWidth {
		w.now = min(step*w.now, maxWidth)
		w.restart(now.Add(3 * w.delay / 2))
	}
}
