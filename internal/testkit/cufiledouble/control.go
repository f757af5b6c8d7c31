package cufiledouble

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
)

// block is struct control of c/double.h.
type block struct {
	size, owner, generation atomic.Int64

	set  settings
	live struct{ opens, files, buffers, batches, streams atomic.Int64 }

	tally     tally
	functions [64][64]byte

	violations atomic.Int64
	violation  [32][256]byte
}

type settings struct {
	nvfs, allowCompat, stats, dma                          atomic.Int64
	posixWrites, posixAsync, uncountedAsync, posixMaxBytes atomic.Int64
	refuseAll, fileRules                                   atomic.Int64
	fileRule                                               [32]struct{ device, inode, code atomic.Int64 }

	bufferLimit, batchLimit, shortCount, streamResultSet, streamResult atomic.Int64

	failIn, failCode, failFired atomic.Int64
	failFunction                [64]byte
}

type tally struct {
	dmaReads, posixReads, dmaWrites, posixWrites atomic.Int64
	calls                                        [64]atomic.Int64
}

// control is replaced by shared memory in Install.
var control = new(block)

// Reset goes back to CompatOnly with no faults, and forgets call counts, statistics, cuFile settings
// and violations. What is open or registered stays so. No cuFile call may be running.
func Reset() {
	control.set, control.tally = settings{}, tally{}
	control.violations.Store(0)
	control.generation.Add(1)
}

// Use resets the double and gives it a personality. When the test ends, it fails the test
// for each violation and for anything that the test left open or registered.
func Use(tb testing.TB, p Personality) {
	tb.Helper()
	Reset()
	SetPersonality(p)
	before := Live().Held
	tb.Cleanup(func() {
		for _, v := range Violations() {
			tb.Errorf("cuFile double: %s", v)
		}
		if after := Live().Held; after != before {
			tb.Errorf("cuFile double: the test began with %+v and ended with %+v", before, after)
		}
		Reset()
	})
}

// Held counts what this process has open or registered.
type Held struct{ Opens, Files, Buffers, Batches, Streams int64 }

// State is what is held now, and what has happened since Reset.
type State struct {
	Held
	// Transfers, by the way that they really went.
	DMAReads, POSIXReads, DMAWrites, POSIXWrites int64
	// Calls is keyed by symbol, such as "cuFileRead". cuFileUseCount is not counted.
	Calls map[string]int64
}

// Live returns the double's state.
func Live() State {
	l, t := &control.live, &control.tally
	s := State{
		Held:     Held{l.opens.Load(), l.files.Load(), l.buffers.Load(), l.batches.Load(), l.streams.Load()},
		DMAReads: t.dmaReads.Load(), POSIXReads: t.posixReads.Load(),
		DMAWrites: t.dmaWrites.Load(), POSIXWrites: t.posixWrites.Load(),
		Calls: map[string]int64{},
	}
	for i := range t.calls {
		if n := t.calls[i].Load(); n > 0 {
			s.Calls[text(control.functions[i][:])] += n
		}
	}
	return s
}

// Violations describes each misuse since Reset.
func Violations() []string {
	var found []string
	n := int(control.violations.Load())
	for i := range min(n, len(control.violation)) {
		found = append(found, text(control.violation[i][:]))
	}
	if n > len(found) {
		found = append(found, fmt.Sprintf("and %d more", n-len(found)))
	}
	return found
}

func text(c []byte) string {
	s, _, _ := bytes.Cut(c, []byte{0})
	return string(s)
}
