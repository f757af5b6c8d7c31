package record

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A ReadFile returns the content of a file of the checkpoint's folder that has at most limit bytes.
type ReadFile func(base string, limit int64) ([]byte, error)

// ErrNone is the error of a folder without a record of rank 0: one that PyTorch saved, or an incomplete one.
var ErrNone = fmt.Errorf("the checkpoint is incomplete: it has no %s, the record of rank 0: %w", Name(0), fs.ErrNotExist)

// Read returns one rank's record.
func Read(readFile ReadFile, rank int) (*Record, error) {
	file, err := readFile(Name(rank), MaxBytes)
	var r *Record
	if err == nil {
		r, err = Decode(file)
	}
	if err == nil && r.Rank != rank {
		err = fmt.Errorf("%w: it is of rank %d", ErrDamaged, r.Rank)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Name(rank), err)
	}
	return r, nil
}

// ReadAll returns the records of a whole checkpoint, by rank.
func ReadAll(readFile ReadFile) ([]*Record, error) {
	first, err := Read(readFile, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNone
	} else if err != nil {
		return nil, err
	}
	const atOnce, mostFailures = 16, 256
	all, errs := make([]*Record, first.World), make([]error, first.World)
	var failures atomic.Int32
	var group errgroup.Group
	group.SetLimit(atOnce)
	all[0] = first
	for rank := 1; rank < len(all) && failures.Load() < mostFailures; rank++ {
		group.Go(func() error {
			if all[rank], errs[rank] = Read(readFile, rank); errs[rank] != nil {
				failures.Add(1)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs, whose order does not depend on timing
	var missing []int
	for rank, r := range all {
		switch err := errs[rank]; {
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, rank)
		case err != nil:
			return nil, err
		case r != nil && !r.SameSave(first):
			return nil, fmt.Errorf("%s: %w: it is of another save than %s", Name(rank), ErrDamaged, Name(0))
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the checkpoint is incomplete: of %d, %s left no record: %w", len(all), ListRanks(missing), fs.ErrNotExist)
	}
	return all, nil
}
