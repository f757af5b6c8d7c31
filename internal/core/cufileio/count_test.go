//go:build linux && cgo && !nogds && !nocuda

package cufileio

import (
	"testing"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
)

func TestRealLibraryCountsInEveryTrial(t *testing.T) {
	realcufile.Run(t, realcufile.Options{Version: "1.17"}, func(t *testing.T) {
		lib, err := gpu.LoadCuFile()
		check(t, err)
		check(t, lib.Open())
		defer func() { check(t, lib.Close()) }()
		trialLeaves := func(want cufile.StatsLevel) {
			t.Helper()
			check(t, (&Session{Lib: lib}).withGPUStats(func() error {
				_, err := lib.Stats(cufile.StatsPerGPU)
				return err
			}))
			if level, err := lib.StatsLevel(); level != want || err != nil {
				t.Errorf("level %d became %d: %v", want, level, err)
			}
		}
		trialLeaves(cufile.StatsOff)
		trialLeaves(cufile.StatsOff)
		check(t, lib.SetStatsLevel(cufile.StatsTotals))
		check(t, lib.StartStats())
		trialLeaves(cufile.StatsTotals)
		check(t, lib.ResetStats())
		trialLeaves(cufile.StatsTotals)
		check(t, lib.StopStats())
	})
}
