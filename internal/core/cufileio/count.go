package cufileio

import (
	"errors"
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

// withGPUStats has cuFile count for each GPU during f. It puts the level back, and the counters too if
// they were off and empty. cuFileStatsStop would not do for that: it discards the level and the counts.
func (s *Session) withGPUStats(f func() error) (err error) {
	lib := s.Lib
	level, err := lib.StatsLevel()
	if err != nil {
		return err
	}
	if level < cufile.StatsPerGPU {
		if err := lib.SetStatsLevel(cufile.StatsPerGPU); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lib.SetStatsLevel(level)) }()
	}
	found, err := lib.Stats(cufile.StatsTotals)
	if err != nil {
		return err
	}
	if level == cufile.StatsOff && found.Totals.BytesRead+found.Totals.BytesWritten == 0 {
		defer func() { err = errors.Join(err, lib.ResetStats()) }()
	}
	// The level alone lists no GPU.
	if err := lib.StartStats(); err != nil {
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
