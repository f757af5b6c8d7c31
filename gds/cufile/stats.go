package cufile

import (
	"unsafe"

	raw "github.com/penstock-go/penstock/csrc/cufile"
)

// A StatsLevel says how much cuFile counts, for the whole process. Each level includes those below it.
// Libraries before 1.15 have no statistics.
type StatsLevel int

// The levels.
const (
	StatsOff StatsLevel = iota
	StatsTotals
	StatsSizes
	StatsPerGPU
)

// CurrentStatsLevel returns the level in force.
func CurrentStatsLevel() (StatsLevel, error) {
	level, err := ask("get the statistics level", raw.Library.StatsLevel)
	return StatsLevel(level), err
}

// SetStatsLevel changes the level.
func SetStatsLevel(level StatsLevel) error {
	return tell("set the statistics level", func(lib raw.Library) error { return lib.SetStatsLevel(raw.StatsLevel(level)) })
}

// StartStats starts the counts for each GPU, and keeps the level. The first call zeroes all counters,
// and so does one after ResetStats.
func (d *Driver) StartStats() error {
	return failed("start statistics", d.do(func() error { return d.lib.StartStats() }))
}

// StopStats ends counting. cuFile 1.17 then discards the counters, and sets the level to StatsOff.
//
// With a GPU, cuFile 1.15 can crash the process in this call: it unmaps memory that one of its threads writes to.
// SetStatsLevel(StatsOff) ends counting safely.
func (d *Driver) StopStats() error {
	return failed("stop statistics", d.do(func() error { return d.lib.StopStats() }))
}

// ResetStats zeroes the counters.
func (d *Driver) ResetStats() error {
	return failed("reset statistics", d.do(func() error { return d.lib.ResetStats() }))
}

// The two differ only in whose Counter they use, which rules out a conversion. A test compares their fields.
var _ [unsafe.Sizeof(Totals{})]byte = [unsafe.Sizeof(raw.Totals{})]byte{}

// Stats returns the counters that level covers. It fails if cuFile is counting at a lower level.
func (d *Driver) Stats(level StatsLevel) (Stats, error) {
	s, err := query(d, "get statistics", func() (raw.Stats, error) { return d.lib.Stats(raw.StatsLevel(level)) })
	public := Stats{Totals: *(*Totals)(unsafe.Pointer(&s.Totals)), ReadSizes: s.ReadSizes, WriteSizes: s.WriteSizes}
	for i := range s.GPUs {
		public.GPUs = append(public.GPUs, GPUStats(s.GPUs[i]))
	}
	return public, err
}
