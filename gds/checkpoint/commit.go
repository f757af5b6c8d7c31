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

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// conclude commits a save that every rank has reported, or clears away one that has failed. It runs under the commit lock.
// After an error or a kill at any point, another rank can run it again.
func (a *attempt) conclude(ctx context.Context, lock storage.Lock) error {
	if err := a.checkOwner(ctx); err != nil {
		return err
	}
	_ = a.concludeEarlier(ctx) // what stays is only waste, and the next save tries again
	committed, err := a.isCommitted(ctx)
	if err != nil {
		return err
	}
	var verdict error
	if !committed {
		if verdict = a.failure(ctx); verdict == nil {
			verdict = a.commit(ctx, lock)
		}
	}
	switch {
	case verdict == nil:
		err = a.settle(ctx)
	case errors.As(verdict, new(refusal)):
		err = a.fail(ctx, verdict.Error())
	case !errors.As(verdict, new(failedSave)):
		return verdict
	}
	if err != nil {
		return err
	}
	if a.cfg.Keep > 0 {
		policy := retention{keep: a.cfg.Keep, every: a.cfg.KeepEvery, next: a.step}
		if verdict == nil {
			policy.next, policy.justSaved = -1, a.folder
		}
		_ = a.site.prune(ctx, policy) // likewise
	}
	return errors.Join(verdict, a.clear(ctx, verdict != nil))
}

// commit writes the manifest, which is the moment at which the checkpoint comes to exist.
func (a *attempt) commit(ctx context.Context, lock storage.Lock) error {
	m, err := a.mergeReports(ctx)
	if err != nil {
		return err
	}
	file, err := safetensors.EncodeRecord(m)
	if err != nil {
		return refusal{err}
	}
	files, err := a.site.listFolder(ctx, a.folder)
	if err != nil {
		return err
	}
	if err := m.CheckListing(files.names); err != nil {
		return refusal{err}
	}
	if err := a.site.Sync(ctx, "."); err != nil {
		return err
	}
	// Reading the reports can take long enough for this rank to be taken for dead.
	if err := cmp.Or(lock.Check(ctx), a.checkOwner(ctx)); err != nil {
		return err
	}
	opts := storage.WriteOptions{IfAbsent: !files.hasManifest, Supersedes: files.firstShards()}
	return a.site.Put(ctx, path.Join(a.folder, safetensors.ManifestName), file, opts)
}

func (a *attempt) readReport(ctx context.Context, rank int) (*report, error) {
	file, err := a.site.Get(ctx, a.reportName(rank))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = a.site.Get(ctx, a.reportName(rank)+failedSuffix)
	}
	if err != nil {
		return nil, err
	}
	r := &report{}
	if err := safetensors.DecodeRecord(file, rank, r); err != nil {
		return nil, refusal{fmt.Errorf("the report of rank %d: %w", rank, err)}
	}
	return r, nil
}

func (a *attempt) mergeReports(ctx context.Context) (*safetensors.Manifest, error) {
	const atOnce = 32
	m := newMerger(a.id, a.tag)
	for first := 0; first < a.cfg.World; first += atOnce {
		reports := make([]*report, min(atOnce, a.cfg.World-first))
		var reading errgroup.Group
		for i := range reports {
			reading.Go(func() (err error) {
				reports[i], err = a.readReport(ctx, first+i)
				return err
			})
		}
		if err := reading.Wait(); err != nil {
			return nil, err
		}
		for _, r := range reports {
			if r.Parts == 0 {
				return nil, refusal{fmt.Errorf("rank %d failed", r.Rank)}
			}
			if err := m.add(r); err != nil {
				return nil, refusal{err}
			}
		}
	}
	manifest, err := m.finish()
	if err != nil {
		return nil, refusal{err}
	}
	return manifest, nil
}

// settle makes a committed save the run's latest, and deletes the files of the save that it has replaced.
func (a *attempt) settle(ctx context.Context) error {
	pending, err := a.stepsToAbandon(ctx)
	if err != nil {
		return err
	}
	if err := a.site.abandon(ctx, pending); err != nil {
		return err
	}
	files, err := a.site.listFolder(ctx, a.folder)
	if err != nil {
		return err
	}
	// The other saves that have a marker are under way or have failed, and are concluded in their turn.
	replaced := slices.DeleteFunc(files.unmarked(), func(t safetensors.Tag) bool { return t == a.tag })
	return a.site.deleteSaves(ctx, files, replaced, a.tag)
}

// An abandonment is what it takes to make one step the latest.
type abandonment struct {
	higher  []string // the folders to abandon, the lowest step first
	revived string   // the step's own folder, if that was abandoned
}

func (p abandonment) any() bool { return len(p.higher) > 0 || p.revived != "" }

// stepsToAbandon finds the higher steps that were saved before this one, and so belong to a line that the job has left.
func (a *attempt) stepsToAbandon(ctx context.Context) (p abandonment, _ error) {
	if a.site.single {
		return p, nil
	}
	steps, err := a.site.listSteps(ctx)
	if err != nil {
		return p, err
	}
	var own *safetensors.Manifest
	for _, s := range slices.Backward(steps) {
		if s.folder == a.folder && s.abandoned {
			p.revived = s.folder
		}
		if s.folder == a.folder || s.abandoned || s.number < a.step {
			continue
		}
		if own == nil {
			if own, err = a.site.manifestOf(ctx, a.folder); own == nil {
				return p, err
			}
		}
		m, err := a.site.manifestOf(ctx, s.folder)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) && !s.link {
			return p, err
		}
		if m == nil || m.Job != own.Job || m.Order < own.Order {
			p.higher = append(p.higher, s.folder)
		}
	}
	return p, nil
}

// abandon writes the note of the highest step last. Until then that step stays the latest, so a kill leaves the run on the old
// line or on the new.
func (s *site) abandon(ctx context.Context, p abandonment) error {
	if p.revived != "" {
		if err := s.Delete(ctx, path.Join(workDir, abandonedPrefix+p.revived)); err != nil {
			return err
		}
		if err := s.Sync(ctx, workDir); err != nil {
			return err
		}
	}
	for _, folder := range p.higher {
		if err := s.Put(ctx, path.Join(workDir, abandonedPrefix+folder), nil, storage.WriteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// clear deletes the reports, which tells the ranks that the save has been concluded. Of a failed save it first deletes the files.
func (a *attempt) clear(ctx context.Context, failed bool) error {
	if failed {
		files, err := a.site.listFolder(ctx, a.folder)
		if err == nil && files.marked[a.tag] {
			err = a.site.deleteSaves(ctx, files, []safetensors.Tag{a.tag}, a.tag)
		}
		if err != nil {
			return err
		}
	}
	return a.site.deleteTree(ctx, a.reportsDir())
}

// concludeEarlier concludes the job's saves that began before this one. Every rank has finished those or skipped them, so
// one that is not committed never will be.
func (a *attempt) concludeEarlier(ctx context.Context) error {
	listing, err := a.site.List(ctx, workDir)
	for _, item := range listing {
		rest, ours := strings.CutPrefix(item.Name, savePrefix+a.id.Job+"-")
		count, name, _ := strings.Cut(rest, "-")
		n, _ := strconv.Atoi(count)
		if other := a.attemptAt(name, n); ours && other.id != a.id {
			err = errors.Join(err, a.concludeIfEarlier(ctx, other))
		}
	}
	return err
}

func (a *attempt) concludeIfEarlier(ctx context.Context, other *attempt) error {
	missing, err := other.missingRanks(ctx)
	if err != nil || len(missing) == a.cfg.World {
		return err
	}
	// Any one rank that has finished both saves tells their order.
	var witness int
	for witness < len(missing) && missing[witness] == witness {
		witness++
	}
	theirs, err := other.readReport(ctx, witness)
	if err != nil {
		return err
	}
	if ours, err := a.readReport(ctx, witness); err != nil || theirs.Order > ours.Order {
		return err
	}
	step, _ := parseStep(other.folder)
	other.step = step.number
	committed, err := other.isCommitted(ctx)
	switch {
	case err != nil:
	case committed:
		err = other.settle(ctx)
	case other.failure(ctx) != nil:
	case len(missing) > 0:
		err = other.fail(ctx, safetensors.ListRanks(missing)+" went on to a later save without this one")
	default:
		err = other.fail(ctx, "its commit failed, and the ranks went on to a later save")
	}
	if err != nil {
		return err
	}
	return other.clear(ctx, !committed)
}
