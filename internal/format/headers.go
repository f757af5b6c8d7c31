package format

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

const (
	// headersAtOnce hides the latency of a server, or of a network mount.
	headersAtOnce = 16
	// HeldFiles is how many of a model's files stay open between the header and the data, which makes a save that replaces
	// them meanwhile harmless. The others are closed, to bound descriptors.
	HeldFiles = 128
)

// ReadHeaders calls read for each of m.Files, a few at once. read sets that file, and returns how many tensors it has. No
// more are started after a failure. The error is that of the first file that failed, and so does not depend on timing.
func (m *Model) ReadHeaders(read func(file int) (tensors int, err error)) error {
	errs := make([]error, len(m.Files))
	var failed atomic.Bool
	var tensors atomic.Int64
	var group errgroup.Group
	group.SetLimit(headersAtOnce)
	for i := 0; i < len(errs) && !failed.Load(); i++ {
		group.Go(func() error {
			n, err := read(i)
			if i >= HeldFiles && m.Files[i] != nil {
				m.Files[i].Close()
			}
			if all := int(tensors.Add(int64(n))); err == nil && all/manyTensors > (all-n)/manyTensors {
				err = CheckRoomForTables(all)
			}
			if errs[i] = err; err != nil {
				failed.Store(true)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return cmp.Or(errs...)
}

// With fewer than manyTensors, the tables are too small to be worth asking the system about.
const manyTensors = 100_000

// CheckRoomForTables refuses so many tensors, or pieces of them, that the tables that describe them could end the process.
func CheckRoomForTables(tensors int) error {
	const bytesEach = 1 << 10
	if tensors < manyTensors {
		return nil
	}
	need := int64(tensors) * bytesEach
	if room := hostmem.RoomFor(need); room < need {
		return fmt.Errorf("keeping track of %d tensors takes %d bytes, and the host has %d free: %w", tensors, need, room, syscall.ENOMEM)
	}
	return nil
}
