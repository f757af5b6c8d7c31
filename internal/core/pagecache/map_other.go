//go:build !linux

package pagecache

// A Map answers for one open file.
type Map struct{}

// New returns the map of a buffered descriptor.
func New(int) *Map { return &Map{} }

// Sampled reports whether answers are estimates.
func (*Map) Sampled() bool { return false }

// Hot is never true here.
func (*Map) Hot(int) bool { return false }

// ReadCached reads nothing here.
func (*Map) ReadCached([]byte, int64) int { return 0 }

// ReadHot reads nothing here.
func (*Map) ReadHot([]byte, int64) int { return 0 }

func (*Map) state(_, _ int64) State { return Unknown }

// LoadHuge loads nothing here.
func (*Map) LoadHuge(_, _ int64) {}

// Visit maps nothing here.
func (*Map) Visit(_, _, _ int64, _ func([]byte)) bool { return false }

// Close has nothing to release here.
func (*Map) Close() error { return nil }
