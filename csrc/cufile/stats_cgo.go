//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import "unsafe"

// Totals and GPUStats are read in place from these. A test compares them field by field.
type (
	cTotals   = C.pcf_totals
	cGPUStats = C.pcf_gpu_stats
)

func (l *library) StatsLevel() (StatsLevel, error) {
	var level C.int
	err := l.setting("cuFileGetStatsLevel", func() C.pcf_status { return C.pcf_get_stats_level(&level) })
	return StatsLevel(level), err
}

func (l *library) SetStatsLevel(level StatsLevel) error {
	const function = "cuFileSetStatsLevel"
	if level < StatsOff || level > StatsPerGPU {
		return invalid(function, "level %d is not from 0 to 3", level)
	}
	return l.setting(function, func() C.pcf_status { return C.pcf_set_stats_level(C.int(level)) })
}

// StartStats keeps the level, which cuFile 1.15 and 1.17 turn off in a start that follows a reset.
func (l *library) StartStats() error {
	level, levelErr := l.StatsLevel()
	if err := l.whileOpen("cuFileStatsStart", func() C.pcf_status { return C.pcf_start_stats() }); err != nil {
		return err
	}
	if levelErr != nil || level == StatsOff {
		return levelErr
	}
	return l.SetStatsLevel(level)
}

func (l *library) StopStats() error {
	return l.whileOpen("cuFileStatsStop", func() C.pcf_status { return C.pcf_stop_stats() })
}

func (l *library) ResetStats() error {
	return l.whileOpen("cuFileStatsReset", func() C.pcf_status { return C.pcf_reset_stats() })
}

func (l *library) Stats(level StatsLevel) (Stats, error) {
	out := unsafe.Pointer(newOut())
	var err error
	switch level {
	case StatsTotals:
		err = l.whileOpen("cuFileGetStatsL1", func() C.pcf_status { return C.pcf_stats1(out) })
	case StatsSizes:
		err = l.whileOpen("cuFileGetStatsL2", func() C.pcf_status { return C.pcf_stats2(out) })
	case StatsPerGPU:
		err = l.whileOpen("cuFileGetStatsL3", func() C.pcf_status { return C.pcf_stats3(out) })
	default:
		err = invalid("cuFileGetStats", "level %d is not from 1 to 3", level)
	}
	if err != nil {
		return Stats{}, err
	}
	// Each level's struct starts with that of the level below, and what was not written is zero.
	all := (*C.pcf_all_stats)(out)
	stats := Stats{Totals: *(*Totals)(unsafe.Pointer((*cTotals)(out)))}
	for i := range stats.ReadSizes {
		stats.ReadSizes[i], stats.WriteSizes[i] = uint64(all.sizes.read_sizes[i]), uint64(all.sizes.write_sizes[i])
	}
	for i := range min(int(all.gpu_count), len(all.gpus)) {
		stats.GPUs = append(stats.GPUs, gpuStats(&all.gpus[i]))
	}
	return stats, nil
}

func gpuStats(c *cGPUStats) GPUStats { return *(*GPUStats)(unsafe.Pointer(c)) }
