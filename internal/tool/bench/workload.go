// Package bench times packages aio and gds on files of its own, beside the machine's ceilings.
package bench

import (
	"errors"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// A Target is a folder, and the GPU that goes with it. Each gets a handle, a file and a buffer, and all
// work at once.
type Target struct {
	Folder string
	Device int
}

// A Setup says what a [Rig] is made of.
type Setup struct {
	Targets []Target
	Bytes   int64 // for each target
	GPU     bool
	Mode    gds.Mode
	IO      aio.Config
	// HostRoom is the most host memory that the buffers may take.
	HostRoom int64
}

// Residency says where a file is when a read of it starts.
type Residency int

// The residencies.
const (
	PreferUncached Residency = iota // on the disk, unless the file system keeps it in memory
	Uncached
	Cached
)

// A Workload is one way to move all of a rig's bytes. A write goes to an empty file, and includes the sync.
type Workload struct {
	Read      bool
	Residency Residency
	// RandomBytes, if not 0, has a read take pieces of that size, each once, in a random order.
	RandomBytes int64
	Validate    bool
}

// ErrStaysCached is matched by the error for a file that cannot be taken out of the page cache.
var ErrStaysCached = errors.New("the test file cannot be taken out of the page cache")

// ForcesCuFile reports whether every byte goes through libcufile, which is what DeepSpeed's use_gds means.
func (s Setup) ForcesCuFile() bool {
	return s.GPU && (s.Mode == gds.ModeCuFile || s.Mode == gds.ModeDirect)
}
