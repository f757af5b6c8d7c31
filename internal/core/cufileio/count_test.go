//go:build linux && cgo && !nogds && !nocuda

package cufileio

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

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
		// Still mapped, as cuFile's thread may write to it, and yet due to go with the process.
		maps, err := os.ReadFile("/proc/self/maps")
		check(t, err)
		if _, err := unix.SysvShmGet(os.Getpid(), 0, 0); !bytes.Contains(maps, []byte("/SYSV")) || !errors.Is(err, unix.ENOENT) {
			t.Errorf("the segment is unmapped, or still has its key: %v", err)
		}
		check(t, lib.SetStatsLevel(cufile.StatsTotals))
		check(t, lib.StartStats())
		trialLeaves(cufile.StatsTotals)
		check(t, lib.ResetStats())
		trialLeaves(cufile.StatsTotals)
	})
}
