package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/ranks"
)

// Config is a rank's place in its job.
type Config struct {
	// Rank counts from 0, and World is the number of ranks.
	Rank, World int
	// Keep, if not 0, has each save end with [Prune]. The step that it has just saved is kept in any case.
	Keep int
}

// A Run is one rank's way to save into a folder of numbered steps. Any goroutine may use it.
type Run struct {
	job *ranks.Job
	cfg Config
	dir string // as it was given

	mu     sync.Mutex
	last   *Saving
	closed bool
}

// workFolder holds all that is not a complete checkpoint.
const workFolder = ".penstock"

func placeOf(ctx context.Context, dir string) (ranks.Place, error) {
	switch {
	case ctx == nil:
		return ranks.Place{}, nilctx.Err
	case dir == "":
		return ranks.Place{}, fmt.Errorf("name the run's folder: %w", fs.ErrInvalid)
	}
	dir, err := commit.Absolute(dir)
	dir = commit.Resolve(dir)
	return ranks.Place{Dir: dir, Work: filepath.Join(dir, workFolder)}, err
}

// Open makes the folder if need be, and returns once every rank of the job has called it. That is how they tell each
// other's parts from those of a job that died. If ctx ends first, the error names the ranks that did not come.
//
// It deletes the unfinished saves of dead jobs. A folder takes one job at a time.
func Open(ctx context.Context, dir string, cfg Config) (*Run, error) {
	r := &Run{cfg: cfg, dir: dir}
	place, err := placeOf(ctx, dir)
	if err == nil && cfg.Keep < 0 {
		err = fmt.Errorf("the setting Keep is %d: %w", cfg.Keep, fs.ErrInvalid)
	}
	if err == nil {
		r.job, err = ranks.Meet(ctx, place, cfg.Rank, cfg.World, func() error { return settleAll(ctx, place) })
	}
	if err != nil {
		return nil, fmt.Errorf("checkpoint: open %s: %w", dir, err)
	}
	return r, nil
}

// settleAll finishes what a dead job was doing.
func settleAll(ctx context.Context, place ranks.Place) error {
	steps, err := listSteps(place.Dir)
	for _, s := range steps {
		if s.replacing {
			err = errors.Join(err, place.Settle(ctx, stepName(s.number)))
		}
	}
	_ = place.Tidy(ctx, "") // what stays is only waste
	return err
}

// Close waits until this rank's saves are Done. It does not wait for other ranks, and reports no save's error.
func (r *Run) Close() error {
	r.mu.Lock()
	last, again := r.last, r.closed
	r.closed = true
	r.mu.Unlock()
	if again {
		return fmt.Errorf("checkpoint: close %s: %w", r.dir, fs.ErrClosed)
	}
	if last != nil {
		<-last.done
	}
	return r.job.Close()
}
