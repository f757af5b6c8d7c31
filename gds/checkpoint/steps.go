package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	stepPrefix = "step-"
	// Version 1 gave a complete checkpoint this suffix while it replaced the one without. A kill could leave it so.
	replacingSuffix = ".new"
)

func stepName(number int64) string { return fmt.Sprintf("%s%08d", stepPrefix, number) }

// A step is a folder with the name of one.
type step struct {
	number    int64
	folder    string
	link      bool
	abandoned bool
	damaged   []string // the saves in which a load has found damage, by their unique tags
}

func parseStep(folder string) (_ step, ok bool) {
	name := strings.TrimSuffix(folder, replacingSuffix)
	number, err := strconv.ParseInt(strings.TrimPrefix(name, stepPrefix), 10, 64)
	return step{number: number, folder: folder}, err == nil && number >= 0 && stepName(number) == name
}

// listSteps returns the newest first: the steps of the run's present line from the highest down, and then the abandoned ones.
func (s *site) listSteps(ctx context.Context) (steps []step, _ error) {
	listing, err := s.List(ctx, ".")
	if err != nil {
		return nil, err
	}
	byFolder := map[string]int{}
	for _, item := range listing {
		if step, ok := parseStep(item.Name); ok && item.Kind != storage.KindObject {
			step.link, byFolder[item.Name] = item.Kind == storage.KindLink, len(steps)
			steps = append(steps, step)
		}
	}
	notes, err := s.List(ctx, workDir)
	for _, item := range notes {
		if folder, ok := strings.CutPrefix(item.Name, abandonedPrefix); ok {
			if i, ok := byFolder[folder]; ok {
				steps[i].abandoned = true
			}
		} else if fields := strings.SplitN(item.Name, "-", 4); len(fields) == 4 && fields[0]+"-" == damagedPrefix {
			if i, ok := byFolder[fields[1]+"-"+fields[2]]; ok {
				steps[i].damaged = append(steps[i].damaged, fields[3])
			}
		}
	}
	slices.SortFunc(steps, newestFirst)
	return steps, err
}

func newestFirst(a, b step) int {
	switch {
	case a.abandoned == b.abandoned:
		return cmp.Or(cmp.Compare(b.number, a.number), strings.Compare(b.folder, a.folder))
	case a.abandoned:
		return 1
	}
	return -1
}

// A Step is one checkpoint of a run. [Read] checks it.
type Step struct {
	Number int64
	Path   string
	// Abandoned says that a job has since gone back, and saved a lower step.
	Abandoned bool
}

// Steps lists the checkpoints in a run's folder in the order in which [Latest] tries them. It includes those that are damaged,
// and leaves out unfinished saves. For a folder that is no run, or does not exist, the list is empty.
func Steps(ctx context.Context, dir string) (all []Step, err error) {
	defer func() {
		if err != nil {
			all, err = nil, fmt.Errorf("checkpoint: list the steps in %s: %w", storage.Shown(dir), withoutNotExist(err))
		}
	}()
	s, err := openSite(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer s.CloseIdle()
	steps, err := s.listSteps(ctx)
	for _, step := range steps {
		if f, err := s.listFolder(ctx, step.folder); err != nil || f.holdsCheckpoint() {
			all = append(all, Step{step.number, s.pathOf(step.folder), step.abandoned})
		}
	}
	return all, err
}

// Latest returns the newest complete checkpoint in a run's folder. That is the highest step, unless a job has since gone back
// and saved a lower one. It passes over a step whose manifest is damaged or whose files are missing.
//
// The error matches [fs.ErrNotExist] only if there is no checkpoint at all, so a job that starts afresh on that error never
// does so because of damage.
func Latest(ctx context.Context, dir string) (*Checkpoint, error) {
	s, err := openSite(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("checkpoint: find the latest in %s: %w", storage.Shown(dir), withoutNotExist(err))
	}
	return s.latest(ctx, nil, allRanks)
}

// Latest is the function [Latest] for a large job. Of the ranks' states it reads only those of this rank and of rank 0, so
// the others in [Checkpoint.State] may be nil.
func (r *Run) Latest(ctx context.Context) (*Checkpoint, error) {
	return r.site.latest(ctx, nil, func(rank int) bool { return rank == 0 || rank == r.cfg.Rank })
}

func allRanks(int) bool { return true }

// Previous is [Latest] among the steps before c, for when c's data turns out to be damaged. If there is none, the error does not
// match [fs.ErrNotExist], since the run has a checkpoint.
func (c *Checkpoint) Previous(ctx context.Context) (*Checkpoint, error) {
	if c.statesOf == nil {
		return nil, fmt.Errorf("checkpoint: %s does not come from Latest: %w", storage.Shown(c.Path), fs.ErrInvalid)
	}
	return c.site.latest(ctx, &c.step, c.statesOf)
}

var errNoCheckpoint = fmt.Errorf("it has no checkpoint: %w", fs.ErrNotExist)

func (s *site) latest(ctx context.Context, before *step, statesOf func(int) bool) (c *Checkpoint, err error) {
	defer s.CloseIdle()
	if ctx == nil {
		return nil, fmt.Errorf("checkpoint: find the latest: %w", nilctx.Err)
	}
	// Saves commit and delete steps during a search. So a search that passed over anything counts only if the next sees the same.
	for last, seen := "unseen", ""; ; last = seen {
		c, seen, err = s.search(ctx, before, statesOf)
		if c != nil && seen == "" || seen == last || ctx.Err() != nil {
			break
		}
	}
	if err == nil {
		return c, nil
	}
	if !errors.Is(err, errNoCheckpoint) {
		err = withoutNotExist(err)
	}
	return nil, fmt.Errorf("checkpoint: find the latest in %s: %w", storage.Shown(s.address), err)
}

// search returns the first step that is complete, and a description of those that it has passed over.
func (s *site) search(ctx context.Context, before *step, statesOf func(int) bool) (_ *Checkpoint, seen string, _ error) {
	steps, err := s.listSteps(ctx)
	if err != nil {
		return nil, "", err
	}
	var skipped []error
	for _, step := range steps {
		if before != nil && (newestFirst(*before, step) >= 0 || step.number >= before.number) {
			continue
		}
		c, err := s.readStep(ctx, step, statesOf)
		if c != nil {
			c.Skipped = skipped
			return c, seen, nil
		}
		if seen += fmt.Sprintln(step.folder, err); isDamage(err) {
			skipped = append(skipped, err)
		} else if err != nil {
			return nil, seen, err
		}
	}
	switch isStep, err := s.Has(ctx, safetensors.ManifestName); {
	case len(skipped) > 0:
		return nil, seen, fmt.Errorf("no step is complete. The newest: %w", skipped[0])
	case before != nil:
		return nil, seen, fmt.Errorf("there is no step before %d", before.number)
	case isStep || err != nil:
		return nil, seen, cmp.Or(err, fmt.Errorf("it is one checkpoint, and not a run's folder of steps. Use Read: %w", fs.ErrInvalid))
	}
	return nil, seen, cmp.Or(s.refusePyTorchFolders(ctx), errNoCheckpoint)
}

// refusePyTorchFolders keeps a job that has saved with PyTorch's FileSystemWriter until now from starting afresh. It looks
// in the run's folder, and in those within whose names end in a number.
func (s *site) refusePyTorchFolders(ctx context.Context) error {
	listing, err := s.List(ctx, ".")
	folders := []string{"."}
	for _, item := range listing {
		if item.Kind == storage.KindFolder && strings.TrimRight(item.Name, "0123456789") != item.Name {
			folders = append(folders, item.Name)
		}
	}
	for _, folder := range folders {
		if found, _ := s.Has(ctx, path.Join(folder, ".metadata")); found { // a folder that is closed to us is someone else's
			return fmt.Errorf("it has no checkpoint of Penstock's, but %s is one of PyTorch's. Load that with FileSystemReader or "+
				"weights.Load, or move it away to start afresh: %w", storage.Shown(s.pathOf(folder)), fs.ErrInvalid)
		}
	}
	return err
}

// readStep returns neither a checkpoint nor an error for a folder that holds no committed save.
func (s *site) readStep(ctx context.Context, step step, statesOf func(int) bool) (*Checkpoint, error) {
	c := &Checkpoint{Path: s.pathOf(step.folder), site: s, step: step, statesOf: statesOf}
	c.open = func(ctx context.Context) (storage.FS, string, func(), error) {
		in, root := s.Files(ctx)
		return in, in.Join(root, step.folder), s.CloseIdle, nil
	}
	// Listing the folder also makes an NFS client forget that it once found no manifest there.
	files, err := s.listFolder(ctx, step.folder)
	switch {
	case errors.Is(err, storage.ErrDanglingLink):
		return nil, fmt.Errorf("%w: %w", err, tensor.ErrFormat)
	case err != nil || !files.holdsCheckpoint():
		return nil, err
	}
	if err := c.read(ctx, statesOf, true); err != nil {
		return nil, fmt.Errorf("%s: %w", storage.Shown(c.Path), err)
	}
	c.Step = step.number
	return c, nil
}

// isDamage tells what is wrong with a checkpoint from what may pass, such as an error of the disk.
func isDamage(err error) bool {
	return errors.Is(err, tensor.ErrFormat) || errors.Is(err, tensor.ErrChecksum)
}
