// Package pagecache tells which parts of a file are in the page cache, without loading them.
package pagecache

// A State is what is known of a range.
type State uint8

// The states.
const (
	Unknown State = iota // the kernel will not say
	Cached               // all of it, or a small range that is partly cached
	Cold
	mixed
)

// grainBytes is the size below which a mixed range is no longer split. A buffered read of it fetches
// only the missing pages.
const grainBytes = 64 << 10

// HugeBytes is the size of the folio that LoadHuge asks for.
const HugeBytes = 2 << 20

// Run returns the state of the range's start, and how many of its n bytes share that state.
func (m *Map) Run(off, n int64) (State, int64) {
	for {
		state := m.state(off, n)
		if state != mixed {
			return state, n
		}
		half := (off+n/2+grainBytes-1)&^(grainBytes-1) - off
		if n <= grainBytes || half >= n {
			return Cached, n
		}
		n = half
	}
}

// CachedBytes returns about how many of a file's size bytes are cached, or false if the kernel will not say.
func (m *Map) CachedBytes(size int64) (cached int64, known bool) {
	// Where the answers are samples, each miss loads a page, so there are few.
	step := max(size/256, HugeBytes)
	for off := int64(0); off < size; {
		state, n := m.Run(off, min(step, size-off))
		if state == Unknown {
			return 0, false
		}
		if state == Cached {
			cached += n
		}
		off += n
	}
	return cached, true
}
