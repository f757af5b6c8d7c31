package checkpoint

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// Config is a rank's place in its job. The ranks must agree on all but Rank.
type Config struct {
	// Rank counts from 0, and World is the number of ranks.
	Rank, World int
	// Keep, if not 0, has each save end by deleting all but that many checkpoints, as [Prune] does.
	Keep int
	// KeepEvery, if not 0, protects the steps that are a multiple of it from Keep and from Prune.
	KeepEvery int64
	// Job names the job, so that the ranks of two jobs that start at the same moment cannot meet. By default it is the
	// id that torchrun, Slurm or MPI has put in the environment. Set it if one job's ranks come from several launchers.
	Job string
}

// launcherID returns the launcher's id of this job, or "".
func launcherID() string {
	for _, variable := range []string{"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE"} {
		if id := os.Getenv(variable); id != "" && id != "none" { // "none" is torchrun's default
			return id
		}
	}
	return ""
}

func (c Config) check() error {
	switch {
	case c.Rank < 0 || c.Rank >= c.World || c.World > safetensors.MaxWorld:
		return fmt.Errorf("there is no rank %d in a world of %d: %w", c.Rank, c.World, fs.ErrInvalid)
	case c.Keep < 0 || c.KeepEvery < 0:
		return fmt.Errorf("the setting Keep is %d, and KeepEvery is %d: %w", c.Keep, c.KeepEvery, fs.ErrInvalid)
	}
	return nil
}

// A Run is one rank's way to save into a folder of numbered steps. Any goroutine may use it.
type Run struct {
	site *site
	cfg  Config
	job  jobFile
	lock storage.Lock // of this rank's number

	mu     sync.Mutex
	saves  map[string]int // how many have begun, by the name of their folder
	begun  int            // how many in all
	last   *Saving
	closed bool
}

// Open returns once every rank of the job has called it, and makes the folder if need be. dir is a local path, or an s3://
// address in a program that imports package remote/s3. If ctx ends first, the error names the ranks that did not come.
//
// A folder takes one job at a time: while another runs there, Open fails with an error that matches [ErrBusy]. It deletes
// the unfinished saves of the job before.
func Open(ctx context.Context, dir string, cfg Config) (*Run, error) {
	s, err := openSite(ctx, dir)
	var r *Run
	if err == nil {
		r, err = s.openRun(ctx, cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("checkpoint: open %s: %w", storage.Shown(dir), withoutNotExist(err))
	}
	return r, nil
}

func (s *site) openRun(ctx context.Context, cfg Config) (*Run, error) {
	if cfg.Job == "" {
		cfg.Job = launcherID()
	}
	r := &Run{site: s, cfg: cfg, saves: map[string]int{}}
	err := cfg.check()
	if err == nil {
		err = r.meet(ctx)
	}
	if err != nil {
		r.leave()
		return nil, err
	}
	return r, nil
}

// Check fails, with [ErrBusy], if no save could succeed because the folder has been deleted or has passed to another job.
func (r *Run) Check(ctx context.Context) error {
	if err := r.checkOwner(ctx); err != nil {
		return fmt.Errorf("checkpoint: check %s: %w", storage.Shown(r.site.address), err)
	}
	return nil
}

func (r *Run) leave() {
	if r.lock != nil {
		r.lock.Unlock()
		r.lock = nil
	}
	r.site.CloseIdle()
}

// Close waits until this rank's saves are Done. It does not wait for other ranks, and reports no save's error.
func (r *Run) Close() error {
	r.mu.Lock()
	last, again := r.last, r.closed
	r.closed = true
	r.mu.Unlock()
	if again {
		return fmt.Errorf("checkpoint: close %s: %w", storage.Shown(r.site.address), fs.ErrClosed)
	}
	if last != nil {
		<-last.done
	}
	r.leave()
	return nil
}
