package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// Prune deletes all but the newest keep checkpoints of a run, and the unfinished saves of a job that has ended. It spares the
// milestones of the last job's [Config.KeepEvery], saves that are being written, symbolic links, and files that Penstock did
// not write. A kill leaves each step whole or gone.
//
// Before it deletes a checkpoint, it reads the newest one through, so that it never deletes the last that would load.
func Prune(ctx context.Context, dir string, keep int) error {
	s, err := openSite(ctx, dir)
	if err == nil {
		defer s.CloseIdle()
		err = s.pruneOnDemand(ctx, keep)
	}
	if err != nil {
		return fmt.Errorf("checkpoint: prune %s: %w", storage.Shown(dir), err)
	}
	return nil
}

func (s *site) pruneOnDemand(ctx context.Context, keep int) error {
	if keep < 1 {
		return fmt.Errorf("it would keep %d checkpoints, and the least is 1: %w", keep, fs.ErrInvalid)
	}
	if listing, err := s.List(ctx, "."); err != nil {
		return err
	} else if len(listing) == 0 {
		return errNoCheckpoint
	}
	return s.locked(ctx, func() error {
		job, err := s.readJob(ctx)
		if err == nil {
			err = s.checkEnded(ctx, job)
		}
		if err == nil {
			_, err = s.sweep(ctx)
		}
		if err != nil && !storage.IsLocked(err) {
			return err
		}
		every, err := s.readMilestones(ctx)
		if err != nil {
			return err
		}
		return s.prune(ctx, retention{keep: keep, every: every, next: -1})
	})
}

// milestonesName holds the last job's KeepEvery, for Prune.
const milestonesName = workDir + "/keep-every"

func (s *site) readMilestones(ctx context.Context) (every int64, err error) {
	text, err := s.Get(ctx, milestonesName)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if every, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err != nil {
		return 0, fmt.Errorf("%s: %w", s.pathOf(milestonesName), err)
	}
	return every, nil
}

func (s *site) recordMilestones(ctx context.Context, every int64) error {
	if old, err := s.readMilestones(ctx); err == nil && old == every {
		return nil
	}
	return s.Put(ctx, milestonesName, fmt.Appendln(nil, every), storage.WriteOptions{})
}

// A retention says which checkpoints to keep.
type retention struct {
	keep  int
	every int64
	// next is the step that a job is about to save, or -1. The one that the job has resumed from stays until then.
	next int64
	// justSaved is the folder that has just been committed, or "". It stays, and is known to be good without reading it.
	justSaved string
}

// prune runs under the commit lock.
func (s *site) prune(ctx context.Context, policy retention) error {
	if err := s.finishDeletions(ctx); err != nil {
		return err
	}
	steps, err := s.listSteps(ctx)
	if err != nil {
		return err
	}
	// A link leads to another run's checkpoint, which this run can neither delete nor rely on.
	steps = slices.DeleteFunc(steps, func(s step) bool { return s.link })
	for {
		newest, surplus, err := s.findSurplus(ctx, steps, policy)
		if err != nil || len(surplus) == 0 {
			return err
		}
		if newest.step.folder != policy.justSaved {
			if err := newest.verify(ctx); isDamage(err) {
				i := slices.IndexFunc(steps, func(s step) bool { return s.folder == newest.step.folder })
				steps[i].damaged = append(steps[i].damaged, string(newest.manifest.UniqueTag()))
				continue
			} else if err != nil {
				return err
			}
		}
		for _, old := range slices.Backward(surplus) {
			if err := s.deleteCheckpoint(ctx, old.files, old.manifest); err != nil {
				return err
			}
			if err := s.Delete(ctx, old.notes()...); err != nil {
				return err
			}
		}
		return nil
	}
}

// A surplusStep is a checkpoint to delete.
type surplusStep struct {
	step
	files    folderFiles
	manifest *safetensors.Manifest // nil if it is damaged
}

func (s step) notes() []string {
	names := []string{path.Join(workDir, abandonedPrefix+s.folder)}
	for _, save := range s.damaged {
		names = append(names, damageNote(s.folder, save))
	}
	return names
}

func damageNote(folder, save string) string { return path.Join(workDir, damagedPrefix+folder+"-"+save) }

// findSurplus returns the newest checkpoint that is not known to be damaged, and those to delete if that one is good: the
// damaged ones before it, and all before the last that is kept.
func (s *site) findSurplus(ctx context.Context, steps []step, policy retention) (newest *Checkpoint, surplus []surplusStep, _ error) {
	if len(steps) <= policy.keep {
		return nil, nil, nil
	}
	var kept []int64
	resumedFrom := int64(-1)
	for _, step := range steps {
		wanted := len(kept) < policy.keep && !slices.Contains(kept, step.number) || resumedFrom < 0 && step.number <= policy.next
		if wanted {
			c, err := s.readStep(ctx, step, func(int) bool { return false })
			if err != nil && !isDamage(err) {
				return nil, nil, err
			}
			if c != nil && !slices.Contains(step.damaged, string(c.manifest.UniqueTag())) {
				if kept = append(kept, step.number); newest == nil {
					newest = c
				}
				if step.number <= policy.next {
					resumedFrom = step.number
				}
				continue
			}
		}
		if newest == nil || step.folder == policy.justSaved || policy.every > 0 && step.number%policy.every == 0 {
			continue
		}
		files, err := s.listFolder(ctx, step.folder)
		if err != nil {
			return nil, nil, err
		}
		m, err := s.manifestOf(ctx, step.folder)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return nil, nil, err
		}
		// A checkpoint that was saved under another name has been put here by the user.
		if err == nil && files.hasManifest && (m == nil || m.Name == stepName(step.number)) {
			surplus = append(surplus, surplusStep{step, files, m})
		}
	}
	return newest, surplus, nil
}

// verify reads every byte of a checkpoint, a shard at a time, and compares it with its checksum.
func (c *Checkpoint) verify(ctx context.Context) (err error) {
	h, err := aio.New(aio.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	for _, shard := range c.manifest.Shards() {
		err := c.withSource(ctx, func(in storage.FS, dir string) (*format.Model, error) {
			return c.manifest.OpenShardAlone(in, dir, shard)
		}, func(src *weights.Source) error {
			for t, err := range src.Tensors(ctx, h, &weights.LoadOptions{Verify: weights.VerifyAll, ReadAheadBytes: 256 << 20}) {
				if err == nil {
					err = t.Free()
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// noteDamage tells retention, if err is damage in a run's step, not to count that step as kept.
func (c *Checkpoint) noteDamage(ctx context.Context, err error) {
	if !isDamage(err) {
		return
	}
	ctx, stop := storage.ForCleanup(ctx)
	defer stop()
	run, folder := c.site, c.step.folder
	if run == nil && c.byAddress {
		run, folder = runOf(ctx, c.Path)
	}
	if run != nil {
		defer run.CloseIdle()
		_ = run.Put(ctx, damageNote(folder, string(c.manifest.UniqueTag())), nil, volatile) // a reader may not be allowed to write
	}
}

// runOf returns the run that the checkpoint at an address is a step of, or nil.
func runOf(ctx context.Context, address string) (run *site, folder string) {
	dir, folder := path.Split(strings.TrimRight(address, "/"))
	if _, ok := parseStep(folder); !ok {
		return nil, ""
	}
	if dir == "" {
		dir = "."
	}
	run, err := openSite(ctx, dir)
	if err != nil {
		return nil, ""
	}
	if work, _ := run.List(ctx, workDir); len(work) == 0 {
		return nil, ""
	}
	return run, folder
}
