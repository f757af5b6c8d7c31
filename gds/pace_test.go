package gds

import (
	"math/rand/v2"
	"testing"
	"time"
)

// A disk gives its rate, in bytes a second, for a number of readers that has held for so many reads.
type disk func(readers, held int) float64

// simulate reads size bytes, and returns their rate as a share of the best that either width would give.
// The disk's speed wanders by a tenth either way.
func simulate(p *pace, d disk, size int64, dice *rand.Rand) float64 {
	const read = 4 << 20
	var seconds, luck float64
	var readers, held int
	for i := range size / read {
		for p.readers < p.widths[p.using] {
			p.join()
		}
		if i%16 == 0 {
			luck = 0.9 + 0.2*dice.Float64()
		}
		if held++; p.readers != readers {
			readers, held = p.readers, 0
		}
		turn := read / (luck * d(readers, held))
		seconds += turn
		p.stay(read, time.Duration(float64(p.readers)*turn*float64(time.Second)))
	}
	return float64(size) / seconds / max(d(2, 1000), d(16, 1000))
}

func TestPaceFollowsTheDisk(t *testing.T) {
	remote := func(readers, _ int) float64 { return float64(readers) * 5e8 }
	virtual := func(readers, held int) float64 {
		switch {
		case readers > 2:
			return 2.2e9
		case held < 50:
			return 1.9e9
		}
		return 2.6e9
	}
	deep := func(readers, _ int) float64 { return 2e9 + float64(readers)*2e7 }
	steps := []struct {
		name    string
		disk    disk
		size    int64
		atLeast float64
	}{
		{"a new handle on a disk that is faster with few", virtual, 4 << 30, 0.94},
		{"more of that disk", virtual, 64 << 30, 0.97},
		{"then storage that scales", remote, 256 << 30, 0.96},
		{"and the first disk again", virtual, 64 << 30, 0.96},
		{"a disk that is a little faster with all", deep, 256 << 30, 0.94},
	}
	for seed := range uint64(20) {
		p, dice := newPace(16), rand.New(rand.NewPCG(seed, 0))
		for _, s := range steps {
			if share := simulate(p, s.disk, s.size, dice); share < s.atLeast {
				t.Errorf("seed %d, %s: %.3f of the best rate, want %v", seed, s.name, share, s.atLeast)
			}
		}
	}
}

func TestPaceEndsATrialThatRunsOutOfWork(t *testing.T) {
	p := newPace(16)
	simulate(p, func(readers, _ int) float64 { return float64(readers) * 5e8 }, 128<<20, rand.New(rand.NewPCG(1, 0)))
	if p.using != few {
		t.Fatal("one measurement of all readers was not followed by a trial of few")
	}
	if p.leave(); p.using != all {
		t.Error("the trial outlasts its work")
	}
}
