package weights

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
)

// headersAtOnce hides the latency of a server, or of a network mount.
const headersAtOnce = 16

// ReadHeaders calls read for each of a model's files, a few at once, and starts no more after a failure. It
// returns the error of the first file that failed, which does not depend on timing.
func ReadHeaders(files int, read func(i int) error) error {
	errs := make([]error, files)
	var failed atomic.Bool
	var group errgroup.Group
	group.SetLimit(headersAtOnce)
	for i := 0; i < files && !failed.Load(); i++ {
		group.Go(func() error {
			if errs[i] = read(i); errs[i] != nil {
				failed.Store(true)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return cmp.Or(errs...)
}

// CheckRoomForTables refuses a model with so many tensors that the loader's own tables could end the process.
func CheckRoomForTables(tensors int) error {
	const bytesEach, worthAsking = 1 << 10, 100_000
	if tensors < worthAsking {
		return nil
	}
	need := int64(tensors) * bytesEach
	if room := hostmem.RoomFor(need); room < need {
		return fmt.Errorf("keeping track of %d tensors takes %s, and the host has %s free: %w", tensors, describeBytes(need), describeBytes(room), syscall.ENOMEM)
	}
	return nil
}

// PrepareFor is [Prepare], if the model is likely to keep all the workers of a GPU's handle busy.
func (f FS) PrepareFor(to target.Target, q Query) (wait func()) {
	if to.GPU == nil || !f.Local() || !f.looksLarge(q) {
		return func() {}
	}
	return Prepare(to.GPU)
}

func (f FS) looksLarge(q Query) bool {
	found, err := f.Find(q)
	if err != nil {
		return false
	}
	_, base := f.Split(found.Name)
	m, _ := parseMember(base)
	info, err := f.Stat(found.Name)
	isSeveral := IsIndex(base) || len(found.Pieces) > 0 || m.format == GGUF && m.count > 1
	return err == nil && (isSeveral || info.Size() >= 256<<20)
}
