package tune

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// simulate searches the default space on a clock of its own, on which a trial takes a second.
func simulate(t *testing.T, left time.Duration, speed func(aio.Config) float64) Result {
	t.Helper()
	result, err := search{
		space: defaultSpace(), keepFirst: true, progress: func(Step) {},
		left: func() time.Duration { return left },
		try: func(_ context.Context, cfg aio.Config) (Score, error) {
			left -= time.Second
			return Score{InForce: cfg, Read: measure.Rate(speed(cfg))}, nil
		},
	}.run(t.Context())
	testkit.Check(t, err)
	if left < 0 {
		t.Errorf("ran %s over its time", -left)
	}
	return result
}

func TestSearchFindsARealGainThroughNoise(t *testing.T) {
	best, noise := aio.Config{BlockSize: 8 << 20, QueueDepth: 4, Parallelism: 4}, rand.New(rand.NewPCG(1, 2))
	result := simulate(t, time.Minute, func(cfg aio.Config) float64 {
		if cfg == best {
			return 1.3 + noise.Float64()/5
		}
		return 1 + noise.Float64()/5
	})
	if result.Winner.InForce != best || result.Tried != result.Candidates || !result.Conclusive() {
		t.Errorf("chose %+v in %+v", result.Winner.InForce, result)
	}
}

func TestSearchKeepsTheDefaultsAgainstLuck(t *testing.T) {
	for name, speeds := range map[string][]float64{
		"one lucky trial":    {9, 1, 1, 1, 1, 1, 1, 1},
		"a gain too small":   {1.02, 1.02, 1.02, 1.02, 1.02, 1.02, 1.02, 1.02},
		"an unreliable gain": {2, 2, 0.9, 2, 0.9, 2, 2, 2},
	} {
		trials := map[aio.Config]int{}
		result := simulate(t, time.Minute, func(cfg aio.Config) float64 {
			if trials[cfg]++; cfg == (aio.Config{}) {
				return 1
			}
			return speeds[trials[cfg]-1]
		})
		if result.Winner.InForce != (aio.Config{}) {
			t.Errorf("%s: chose %+v", name, result.Winner.InForce)
		}
	}
}

func TestSearchSaysWhenTimeRanOut(t *testing.T) {
	result := simulate(t, 10*time.Second, func(cfg aio.Config) float64 { return float64(1 + cfg.Parallelism) })
	if result.Conclusive() || result.Tried >= result.Candidates || result.Winner.InForce != (aio.Config{}) {
		t.Errorf("got %+v", result)
	}
}

func TestParseSweep(t *testing.T) {
	space, err := ParseSweep([]byte(`{"block_size": ["128K", 131072, "1M"], "io_parallel": 2, "overlap_events": [true, false]}`))
	if err != nil || len(space) != 4 || space[3] != (aio.Config{BlockSize: 1 << 20, Parallelism: 2, SequentialRequests: true}) {
		t.Errorf("got %+v, %v", space, err)
	}
	for text, want := range map[string]string{
		`{}`:                       "nothing to sweep",
		`{"queue_depth": []}`:      "queue_depth is an empty list",
		`{"queue_depth": [4, -1]}`: "queue_depth is -1",
		`{"io_parallels": [1]}`:    `did you mean "io_parallel"`,

		`{"overlap_events": [true], "sequential_requests": [true]}`: "sequential_requests repeats overlap_events",
		`{"queue_depth": [4096], "io_parallel": [1, 2]}`:            "queue_depth 4096 times",
	} {
		if _, err := ParseSweep([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
