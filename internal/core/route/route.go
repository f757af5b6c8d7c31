// Package route counts bytes by the path that carried them, and keeps the reasons for fallbacks.
package route

import (
	"fmt"
	"slices"
	"strings"
)

// A Path is one stage of a byte's way. A byte is counted once in each group that it passes.
type Path uint8

// The paths, in three groups: the origin, the engine, and the way to the GPU.
const (
	Direct Path = iota
	Buffered
	Source

	Threads
	KernelAIO
	Uring

	GDSDirect
	CuFileCompat
	CuFileUnverified
	Staged

	numPaths
)

var pathNames = [numPaths]string{
	"direct", "buffered", "source", "threads", "kernel-aio", "io_uring",
	"gds-direct", "cufile-compat", "cufile-unverified", "staged",
}

func (p Path) String() string { return pathNames[p] }

// A Reason is the stable name of a kind of fallback.
type Reason string

// The reasons. Package aio documents them.
const (
	EngineUnavailable Reason = "engine-unavailable"
	DirectRefused     Reason = "direct-refused"
	ResidencyUnknown  Reason = "residency-unknown"
	Unaligned         Reason = "unaligned"
	NoDMA             Reason = "no-dma"
	CuFileUnavailable Reason = "cufile-unavailable"
	FileRefused       Reason = "file-refused"
	CuFileFailed      Reason = "cufile-failed"
	Cached            Reason = "cached"

	numReasons = 9
)

// A Fallback says why some bytes did not take the first-choice path.
type Fallback struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
}

// A Tally is a route being gathered. It has a fixed size, so that counting a chunk allocates nothing.
type Tally struct {
	Bytes [numPaths]int64
	notes [numReasons]*Fallback
}

// Note records f, unless it is nil or its reason is there already.
func (t *Tally) Note(f *Fallback) {
	if f == nil {
		return
	}
	for i, have := range &t.notes {
		if have == nil {
			t.notes[i] = f
			return
		}
		if have.Reason == f.Reason {
			return
		}
	}
}

// Add adds other to t.
func (t *Tally) Add(other *Tally) {
	for p, n := range &other.Bytes {
		t.Bytes[p] += n
	}
	for _, f := range other.Notes() {
		t.Note(f)
	}
}

// Notes returns the fallbacks recorded so far, in order. The slice belongs to t.
func (t *Tally) Notes() []*Fallback {
	for i, f := range &t.notes {
		if f == nil {
			return t.notes[:i]
		}
	}
	return t.notes[:]
}

// Fallbacks returns a copy of the fallbacks.
func (t *Tally) Fallbacks() []Fallback {
	var all []Fallback
	for _, f := range t.Notes() {
		all = append(all, *f)
	}
	return all
}

// Host has the fields of aio.Route, and converts to it.
type Host struct {
	Direct, Buffered          int64
	Threads, KernelAIO, Uring int64
	Fallbacks                 []Fallback
	Source                    int64
}

// Host returns the host's share of the bytes, without the fallbacks.
func (t *Tally) Host() Host {
	b := &t.Bytes
	return Host{Direct: b[Direct], Buffered: b[Buffered], Threads: b[Threads], KernelAIO: b[KernelAIO], Uring: b[Uring], Source: b[Source]}
}

// Merge returns the fallbacks of a, then those of b whose reason a lacks.
func Merge(a, b []Fallback) []Fallback {
	all := slices.Clone(a)
	for _, f := range b {
		if !slices.ContainsFunc(all, func(g Fallback) bool { return g.Reason == f.Reason }) {
			all = append(all, f)
		}
	}
	return all
}

// Describe names the paths from first on that carried bytes, with their shares if there are several.
func Describe(first Path, bytes ...int64) string {
	var total int64
	for _, n := range bytes {
		total += n
	}
	var parts []string
	for i, n := range bytes {
		name := (first + Path(i)).String()
		switch share := 100 * float64(n) / float64(total); {
		case n == 0:
		case n == total:
			return name
		case share < 1:
			parts = append(parts, name+" <1%")
		case share > 99:
			parts = append(parts, name+" >99%")
		default:
			parts = append(parts, fmt.Sprintf("%s %.0f%%", name, share))
		}
	}
	if parts == nil {
		return "none"
	}
	return strings.Join(parts, " + ")
}
