package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/ranks"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/storage"
)

const stepPrefix = "step-"

func stepName(number int64) string { return fmt.Sprintf("%s%08d", stepPrefix, number) }

// A step is a folder with the name of one.
type step struct {
	number    int64
	replacing bool
}

func (s step) name() string {
	if s.replacing {
		return stepName(s.number) + ranks.NewSuffix
	}
	return stepName(s.number)
}

func parseStep(base string) (s step, ok bool) {
	var name string
	name, s.replacing = strings.CutSuffix(base, ranks.NewSuffix)
	s.number, _ = strconv.ParseInt(strings.TrimPrefix(name, stepPrefix), 10, 64) // what is no number has another name
	return s, s.number >= 0 && s.name() == base
}

// listSteps returns the newest first.
func listSteps(dir string) (steps []step, err error) {
	listing, err := os.ReadDir(dir)
	for _, entry := range listing {
		if s, ok := parseStep(entry.Name()); ok && !entry.Type().IsRegular() {
			steps = append(steps, s)
		}
	}
	slices.SortFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(b.number, a.number), strings.Compare(b.name(), a.name()))
	})
	return steps, err
}

// Latest returns the complete checkpoint with the highest step in a run's folder. It checks the records and headers,
// and passes over a step in which they are damaged or missing.
//
// The error matches [fs.ErrNotExist] only if there is no step at all, so a job that starts afresh on that error never
// does so because of damage.
func Latest(ctx context.Context, dir string) (*Checkpoint, error) {
	return latest(ctx, dir, math.MaxInt64)
}

// Previous is [Latest] among the steps before c, for when c's data turns out to be damaged.
func (c *Checkpoint) Previous(ctx context.Context) (*Checkpoint, error) {
	if c.run == "" {
		return nil, fmt.Errorf("checkpoint: %s does not come from Latest: %w", c.Path, fs.ErrInvalid)
	}
	return latest(ctx, c.run, c.Step-1)
}

func latest(ctx context.Context, dir string, highest int64) (c *Checkpoint, err error) {
	_, err = placeOf(ctx, dir)
	// A save can replace or prune steps between the listing and their reading.
	for moved := err == nil; moved; {
		c, moved, err = newest(ctx, dir, highest)
	}
	if err != nil {
		return nil, fmt.Errorf("checkpoint: find the latest in %s: %w", dir, err)
	}
	return c, nil
}

func newest(ctx context.Context, dir string, highest int64) (_ *Checkpoint, moved bool, _ error) {
	steps, err := listSteps(dir)
	if err != nil {
		return nil, false, err
	}
	var skipped []error
	for _, s := range steps {
		if s.number > highest {
			continue
		}
		c, err := readComplete(ctx, storage.FS{}.Join(dir, s.name()))
		if err == nil {
			c.run, c.Step, c.Skipped = dir, s.number, skipped
			return c, false, nil
		}
		if now, _ := listSteps(dir); !slices.Equal(now, steps) {
			return nil, true, nil
		}
		if !isIncomplete(err) {
			return nil, false, err
		}
		skipped = append(skipped, err)
	}
	if len(skipped) > 0 {
		return nil, false, fmt.Errorf("no step is complete. The newest: %s: %w", skipped[0].Error(), safetensors.ErrFormat)
	}
	return nil, false, fmt.Errorf("it has no checkpoint: %w", fs.ErrNotExist)
}

// readComplete takes only ours: nothing tells whether PyTorch has finished one of its own.
func readComplete(ctx context.Context, path string) (*Checkpoint, error) {
	c, err := read(ctx, nil, path)
	if err == nil && c.first == nil {
		return nil, fmt.Errorf("%s: %w", path, record.ErrNone)
	}
	return c, err
}

// isIncomplete tells what is wrong with a checkpoint from what may pass, such as an error of the disk.
func isIncomplete(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, safetensors.ErrFormat)
}

// Prune deletes the steps before the newest keep complete ones, with all that their folders hold, and the unfinished
// saves of dead jobs. It leaves a save that is being written, and folders that Penstock did not write. A kill leaves
// each step whole or gone.
func Prune(ctx context.Context, dir string, keep int) error {
	place, err := placeOf(ctx, dir)
	if err == nil && keep < 1 {
		err = fmt.Errorf("it would keep %d checkpoints, and the least is 1: %w", keep, fs.ErrInvalid)
	}
	if err == nil {
		err = errors.Join(discardOld(ctx, place, keep, -1), place.Tidy(ctx, ""))
	}
	if err != nil {
		return fmt.Errorf("checkpoint: prune %s: %w", dir, err)
	}
	return nil
}

func discardOld(ctx context.Context, place ranks.Place, keep int, spared int64) error {
	steps, err := listSteps(place.Dir)
	if err != nil || len(steps) <= keep {
		return err
	}
	var kept []int64
	for _, s := range steps {
		path := filepath.Join(place.Dir, s.name())
		switch listing, _ := os.ReadDir(path); {
		case !ranks.HasRecord(listing) || s.number == spared && len(kept) == keep || slices.Contains(kept, s.number):
		case len(kept) == keep:
			if err := place.Discard(ctx, s.name()); err != nil {
				return err
			}
		default:
			if _, err := readComplete(ctx, path); err == nil {
				kept = append(kept, s.number)
			} else if !isIncomplete(err) {
				return err
			}
		}
	}
	return nil
}
