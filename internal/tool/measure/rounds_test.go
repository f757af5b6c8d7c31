package measure

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func TestStatistics(t *testing.T) {
	for _, tc := range []struct {
		samples Samples
		median  Rate
		spread  float64
	}{{nil, 0, 0}, {Samples{9, 1, 4}, 4, 2}, {Samples{5, 1, 3, 7}, 4, 1.5}} {
		if median, spread := tc.samples.Median(), tc.samples.Spread(); median != tc.median || spread != tc.spread {
			t.Errorf("%v: median %v and spread %v, want %v and %v", tc.samples, median, spread, tc.median, tc.spread)
		}
	}
	if got := RateOf(3e9, 2*time.Second).String(); got != "1.50 GB/s" {
		t.Errorf("3e9 bytes in 2 s: %s", got)
	}
}

func TestInterleave(t *testing.T) {
	errBroken := errors.New("broken")
	order := ""
	trial := func(name string, failAt int) Trial {
		calls := 0
		return func(context.Context) (Rate, error) {
			order += name
			if calls++; calls == failAt {
				return 0, errBroken
			}
			return Rate(calls), nil
		}
	}
	got := Interleave(t.Context(), 3, []Trial{trial("a", 0), trial("b", 3)})
	if order != "abbaaba" {
		t.Errorf("ran in the order %s", order)
	}
	if !slices.Equal(got[0].Samples, Samples{2, 3, 4}) || got[0].Err != nil {
		t.Errorf("want every run but the warm-up, got %+v", got[0])
	}
	if got[1].Samples != nil || !errors.Is(got[1].Err, errBroken) {
		t.Errorf("want the error and no samples, got %+v", got[1])
	}
}
