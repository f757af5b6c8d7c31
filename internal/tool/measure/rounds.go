package measure

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A Rate is a speed in decimal gigabytes a second.
type Rate float64

// RateOf returns the speed of moving n bytes in the given time, or 0 if no time passed.
func RateOf(n int64, elapsed time.Duration) Rate {
	if elapsed <= 0 {
		return 0
	}
	return Rate(float64(n) / float64(elapsed.Nanoseconds()))
}

func (r Rate) String() string { return fmt.Sprintf("%.2f GB/s", float64(r)) }

// Time returns how long work took, and its error.
func Time(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// Samples are the rates of one trial, in the order they were taken.
type Samples []Rate

// Median returns the middle rate, or 0 if there is none.
func (s Samples) Median() Rate {
	if len(s) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Spread returns the gap between the fastest and the slowest rate, as a fraction of the median.
func (s Samples) Spread() float64 {
	median := s.Median()
	if median == 0 {
		return 0
	}
	return float64((slices.Max(s) - slices.Min(s)) / median)
}

// A Trial prepares, times and verifies one piece of work.
type Trial func(ctx context.Context) (Rate, error)

// An Outcome is what became of one trial. After an error it has no samples.
type Outcome struct {
	Samples Samples
	Err     error
}

// Interleave runs each trial once as a warm-up and then once a round, so that a machine whose speed drifts
// treats them alike. Each round starts one trial later. A trial that fails drops out, and the rest go on.
func Interleave(ctx context.Context, rounds int, trials []Trial) []Outcome {
	outcomes := make([]Outcome, len(trials))
	for round := range rounds + 1 {
		for turn := range trials {
			i := (round + turn) % len(trials)
			if outcomes[i].Err != nil {
				continue
			}
			rate, err := Rate(0), ctx.Err()
			if err == nil {
				rate, err = trials[i](ctx)
			}
			if err != nil {
				outcomes[i] = Outcome{Err: err}
			} else if round > 0 {
				outcomes[i].Samples = append(outcomes[i].Samples, rate)
			}
		}
	}
	return outcomes
}
