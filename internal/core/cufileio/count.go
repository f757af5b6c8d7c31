package cufileio

import (
	"errors"
	"slices"
	"time"

	"github.com/penstock-go/penstock/csrc/cufile"
)

// counting is held while the statistics, which are the whole process's, are turned up for a trial.
var counting = make(chan struct{}, 1)

// maxCountingWait keeps a trial that waits behind a held stream from stopping all others.
const maxCountingWait = 2 * time.Second

// gpuCounts are one GPU's reads or writes: the calls by their path, and their bytes.
type gpuCounts struct{ dma, posix, bytes uint64 }

// count calls move with the context current, and returns how far this GPU's counts rose meanwhile.
func (s *Session) count(write bool, move func() error) (rise gpuCounts, err error) {
	select {
	case counting <- struct{}{}:
		defer func() { <-counting }()
	case <-time.After(maxCountingWait):
		return rise, errors.New("another trial has not ended")
	}
	err = s.Device.Run(func() error {
		return s.withGPUStats(func() error {
			before, err := s.gpuCounts(write)
			if err != nil {
				return err
			}
			if err := move(); err != nil {
				return err
			}
			after, err := s.gpuCounts(write)
			since := func(before, after uint64) uint64 { return after - min(before, after) } // the program may reset them
			rise = gpuCounts{since(before.dma, after.dma), since(before.posix, after.posix), since(before.bytes, after.bytes)}
			return err
		})
	})
	return rise, err
}

// withGPUStats has cuFile count for each GPU during f, and puts the level back.
//
// It never stops the statistics. A stop unmaps memory that a thread of cuFile writes to, which can kill the process.
func (s *Session) withGPUStats(f func() error) (err error) {
	lib := s.Lib
	level, err := lib.StatsLevel()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lib.SetStatsLevel(level)) }()
	if err := lib.SetStatsLevel(cufile.StatsPerGPU); err != nil {
		return err
	}
	found, err := lib.Stats(cufile.StatsPerGPU)
	if err != nil {
		return err
	}
	counted := func(g cufile.GPUStats) bool { return g.BytesRead+g.BytesWritten > 0 }
	if slices.ContainsFunc(found.GPUs, counted) && found.Totals.BytesRead+found.Totals.BytesWritten > 0 {
		return f() // the program has started them, and a second start could zero its counts
	}
	// The level alone counts for no GPU.
	if level == cufile.StatsOff {
		err = disownSegment(lib.StartStats)
	} else {
		err = lib.StartStats()
	}
	if err != nil {
		return err
	}
	return f()
}

func (s *Session) gpuCounts(write bool) (gpuCounts, error) {
	stats, err := s.Lib.Stats(cufile.StatsPerGPU)
	for _, g := range stats.GPUs {
		switch {
		case g.UUID != s.Device.UUID:
		case write:
			return gpuCounts{g.NVFSWrites + g.P2PWrites, g.POSIXWrites, g.BytesWritten}, nil
		default:
			return gpuCounts{g.NVFSReads + g.P2PReads, g.POSIXReads, g.BytesRead}, nil
		}
	}
	return gpuCounts{}, err
}
