package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
)

// An attempt is one rank's part in one save of one checkpoint.
//
// The rank writes its shards into the checkpoint's folder, and then its report into the save's folder of reports. Whoever finds
// that all ranks have reported or failed concludes the save, and ends by deleting that folder.
type attempt struct {
	*Run
	id     safetensors.SaveID
	step   int64
	order  int
	folder string // of the checkpoint
	tag    safetensors.Tag

	written  []string // the names of this rank's files
	reported bool
}

// begin starts the next save of a name. Each rank's nth save of a name belongs with the others' nth. The caller holds r.mu.
func (r *Run) begin(name string, step int64) *attempt {
	a := r.attemptAt(name, r.saves[name])
	a.step, a.order = step, r.begun
	r.saves[name]++
	r.begun++
	return a
}

func (r *Run) attemptAt(name string, n int) *attempt {
	a := &attempt{Run: r, id: safetensors.SaveID{Job: r.job.ID, Name: name, Save: n, World: r.cfg.World}, folder: name}
	if r.site.single {
		a.folder = "."
	}
	// In a bucket, a late upload of a dead job could land on a name that is used again.
	if n > 0 || slices.Contains(r.job.Folders, a.folder) || storage.SchemeOf(r.site.address) != "" {
		a.tag = a.id.UniqueTag()
	}
	return a
}

func (a *attempt) key() string         { return fmt.Sprintf("%s-%d-%s", a.id.Job, a.id.Save, a.id.Name) }
func (a *attempt) reportsDir() string  { return path.Join(workDir, savePrefix+a.key()) }
func (a *attempt) failureName() string { return path.Join(workDir, failedPrefix+a.key()) }

const failedSuffix = ".failed"

func (a *attempt) reportName(rank int) string {
	return path.Join(a.reportsDir(), safetensors.RecordName(rank))
}

// checkOwner fails if the folder has passed to another job, which happens only to one that was taken for dead.
func (r *Run) checkOwner(ctx context.Context) error {
	job, err := r.site.readJob(ctx)
	if err == nil && job.ID != r.job.ID {
		return fmt.Errorf("%w now, or its folder %s has been deleted. Open the run again", ErrBusy, workDir)
	}
	return err
}

// write makes this rank's files durable.
func (a *attempt) write(ctx context.Context, s *share, src *save.Source) error {
	s.report.SaveID, s.report.Rank, s.report.Order = a.id, a.cfg.Rank, a.order
	if err := cmp.Or(s.encodeHeaders(a.tag), a.checkOwner(ctx), a.failure(ctx)); err != nil {
		return err
	}
	if err := a.makeRoom(ctx); err != nil {
		return err
	}
	opts, err := a.claimFolder(ctx)
	if err != nil {
		return err
	}
	if err := src.Write(ctx, a.site, a.folder, s.files, opts); err != nil {
		return err
	}
	for _, f := range s.files[:s.report.Parts] {
		a.written = append(a.written, path.Join(a.folder, f.Name))
	}
	if s.sumReplicas(); s.state == nil {
		return nil
	}
	file, err := safetensors.EncodeRecord(&safetensors.Record{SaveID: a.id, Rank: a.cfg.Rank, State: s.state})
	if err != nil {
		return err
	}
	name := path.Join(a.folder, a.tag.StateName(a.cfg.Rank))
	a.written = append(a.written, name)
	return a.site.Put(ctx, name, file, opts)
}

// makeRoom deletes, before the job's first save, the steps that a killed job had no time to delete. Open would be too early:
// the job has not yet loaded the step that it resumes from.
func (a *attempt) makeRoom(ctx context.Context) error {
	if a.order > 0 || a.cfg.Keep == 0 || len(a.job.Folders) <= a.cfg.Keep {
		return nil
	}
	done := path.Join(workDir, roomPrefix+a.job.ID)
	return a.site.once(ctx, a.pause(), func() (bool, error) { return a.site.Has(ctx, done) }, func(storage.Lock) error {
		_ = a.site.prune(ctx, retention{keep: a.cfg.Keep, every: a.cfg.KeepEvery, next: a.step}) // the save may fit all the same
		return a.site.Put(ctx, done, nil, volatile)
	})
}

// claimFolder checks that the save would displace nothing but a checkpoint, and leaves its marker in the folder.
func (a *attempt) claimFolder(ctx context.Context) (opts storage.WriteOptions, err error) {
	if !a.site.single {
		listing, err := a.site.List(ctx, ".")
		if err != nil {
			return opts, err
		}
		if slices.Contains(listing, storage.Item{Name: a.folder, Kind: storage.KindLink}) {
			return opts, fmt.Errorf("%s is a symbolic link, and a save would replace the checkpoint that it leads to. Remove the link: %w", a.site.pathOf(a.folder), fs.ErrExist)
		}
	}
	files, err := a.site.listFolder(ctx, a.folder)
	if err == nil && !a.mayJoin(ctx, files) {
		// A listing can show another rank's shard without the marker that came just before it.
		if files, err = a.site.listFolder(ctx, a.folder); err == nil && !a.mayJoin(ctx, files) {
			err = fmt.Errorf("%s is there already, and is no checkpoint of Penstock's or came after Open. Move it away: %w", a.site.pathOf(a.folder), fs.ErrExist)
		}
	}
	if err == nil && !files.marked[a.tag] {
		err = a.site.Put(ctx, path.Join(a.folder, a.tag.MarkerName()), nil, volatile)
	}
	return storage.WriteOptions{IfAbsent: a.tag == "", Supersedes: files.firstShards()}, err
}

func (a *attempt) mayJoin(ctx context.Context, files folderFiles) bool {
	if a.tag == "" {
		return !files.hasManifest && len(files.unmarked()) == 0
	}
	if files.hasManifest || !slices.Contains(files.unmarked(), "") {
		return true
	}
	// These have PyTorch's names, and no manifest. They may be a checkpoint of ours that has lost it.
	in, root := a.site.Files(ctx)
	return slices.ContainsFunc(files.firstShards(), func(name string) bool { return safetensors.IsMarked(in, in.Join(root, name)) })
}

// finish tells the other ranks that this one's files are durable, or why they are not. The last rank to finish concludes
// the save.
func (a *attempt) finish(ctx context.Context, s *share, err error) error {
	if err == nil && ctx.Err() != nil {
		err = track.Cancelled(ctx)
	}
	var file []byte
	if err == nil {
		file, err = safetensors.EncodeRecord(&s.report)
	}
	cleaning, stop := storage.ForCleanup(ctx)
	defer stop()
	if err != nil {
		a.giveUp(cleaning, err)
		return err
	}
	if err := a.site.Put(ctx, a.reportName(a.cfg.Rank), file, volatile); err != nil {
		// The report may have landed, and another rank may be committing. Only under the lock is it safe to call the save off.
		if a.site.locked(cleaning, func() error { return a.failUnlessCommitted(cleaning, err) }) != nil {
			return err
		}
		if a.failure(cleaning) != nil {
			a.giveUp(cleaning, err)
			return err
		}
	}
	a.reported = true
	if err := a.failure(cleaning); err != nil {
		if errors.As(err, new(failedSave)) {
			_ = a.site.Delete(cleaning, a.written...) // otherwise whoever concludes does it
			_ = a.concludeIfComplete(cleaning)        // otherwise the next save does it
		}
		return err
	}
	return a.concludeIfComplete(ctx)
}

// giveUp spares the other ranks from waiting until their deadline, and frees the room that the save took. It does what the
// store still allows, and the next save or job does the rest.
func (a *attempt) giveUp(ctx context.Context, cause error) {
	if a.checkOwner(ctx) != nil {
		return
	}
	if a.failure(ctx) == nil {
		_ = a.fail(ctx, fmt.Sprintf("rank %d failed: %v", a.cfg.Rank, cause))
	}
	_ = a.site.Delete(ctx, a.written...)
	file, _ := safetensors.EncodeRecord(&report{Record: safetensors.Record{SaveID: a.id, Rank: a.cfg.Rank}, Order: a.order})
	_ = a.site.putNote(ctx, a.reportName(a.cfg.Rank)+failedSuffix, file)
	_ = a.concludeIfComplete(ctx)
}

// putNote leaves an empty note if a full disk takes no other.
func (s *site) putNote(ctx context.Context, name string, text []byte) error {
	if s.Put(ctx, name, text, volatile) == nil {
		return nil
	}
	return s.Put(ctx, name, nil, volatile)
}

// fail calls off a save that no rank can be committing, and deletes the shards that are there. Its marker stays, as other
// ranks may still be writing.
func (a *attempt) fail(ctx context.Context, why string) error {
	if err := a.site.putNote(ctx, a.failureName(), []byte(why)); err != nil {
		return err
	}
	files, err := a.site.listFolder(ctx, a.folder)
	if err != nil || !files.marked[a.tag] {
		return err
	}
	return a.site.Delete(ctx, files.published[a.tag]...)
}

// failUnlessCommitted runs under the commit lock.
func (a *attempt) failUnlessCommitted(ctx context.Context, cause error) error {
	committed, err := a.isCommitted(ctx)
	if err = cmp.Or(err, a.checkOwner(ctx)); committed || err != nil {
		return err
	}
	return a.fail(ctx, fmt.Sprintf("rank %d failed: %v", a.cfg.Rank, cause))
}

// A failedSave is the reason that some rank left for the others.
type failedSave string

func (f failedSave) Error() string {
	return cmp.Or(strings.ToValidUTF8(string(f), "?"), "a rank failed, and the disk had no room for its reason")
}

// failure returns a failedSave if the save has been called off.
func (a *attempt) failure(ctx context.Context) error {
	why, err := a.site.Get(ctx, a.failureName())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, error(failedSave(why)))
}

func (a *attempt) isCommitted(ctx context.Context) (bool, error) {
	m, err := a.site.manifestOf(ctx, a.folder)
	return m != nil && m.SaveID == a.id, err
}

// missingRanks returns the ranks that have neither reported nor failed. Once the save has been concluded, that is all of them.
func (a *attempt) missingRanks(ctx context.Context) (missing []int, _ error) {
	listing, err := a.site.List(ctx, a.reportsDir())
	present := make(map[string]bool, len(listing))
	for _, item := range listing {
		present[strings.TrimSuffix(item.Name, failedSuffix)] = true
	}
	for rank := range a.cfg.World {
		if !present[safetensors.RecordName(rank)] {
			missing = append(missing, rank)
		}
	}
	return missing, err
}

// isConcluded is for a rank that has reported or failed.
func (a *attempt) isConcluded(ctx context.Context) (bool, error) {
	name := a.reportName(a.cfg.Rank)
	if !a.reported {
		name += failedSuffix
	}
	pending, err := a.site.Has(ctx, name)
	return !pending && err == nil, err
}

func (a *attempt) concludeIfComplete(ctx context.Context) error {
	if missing, err := a.missingRanks(ctx); err != nil || len(missing) > 0 {
		return err
	}
	return a.concludeOnce(ctx)
}

func (a *attempt) concludeOnce(ctx context.Context) error {
	return a.site.once(ctx, a.pause(), func() (bool, error) { return a.isConcluded(ctx) }, func(lock storage.Lock) error { return a.conclude(ctx, lock) })
}

// wait returns nil once the checkpoint is committed. Each poll is two calls, however many ranks there are.
func (a *attempt) wait(ctx context.Context) error {
	// The last rank to finish may have died, or failed to commit. So now and then a rank looks whether it has to take over.
	interval := renewal/4 + 50*a.pause()
	look := time.Now().Add(interval)
	err := storage.Poll(ctx, a.pause(), func() (bool, error) {
		concluded, err := a.isConcluded(ctx)
		if err = cmp.Or(err, a.failure(ctx)); concluded || err != nil || time.Now().Before(look) {
			return concluded, err
		}
		look = time.Now().Add(interval)
		// The reports go only after the marker. So while that is there, the manifest, which may be large, need not be read.
		if marked, _ := a.site.Has(ctx, path.Join(a.folder, a.tag.MarkerName())); !marked {
			if committed, _ := a.isCommitted(ctx); committed {
				return false, a.concludeOnce(ctx)
			}
		}
		return false, a.concludeIfComplete(ctx)
	})
	if err == nil {
		err = a.checkOwner(ctx) // the next job deletes reports too
	}
	if err != nil {
		return a.explain(ctx, err)
	}
	return nil
}

// explain returns the result of a wait that has ended early: nil if the checkpoint is committed all the same.
func (a *attempt) explain(ctx context.Context, cause error) error {
	if errors.As(cause, new(failedSave)) {
		return cause
	}
	looking, stop := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer stop()
	if committed, _ := a.isCommitted(looking); committed {
		if pending, err := a.stepsToAbandon(looking); err == nil && !pending.any() && a.site.Sync(looking, a.folder) == nil {
			return nil
		}
	}
	missing, err := a.missingRanks(looking)
	switch {
	case err != nil || ctx.Err() == nil:
		return cause
	case len(missing) == 0:
		return fmt.Errorf("all ranks have finished, and the commit has not: %w", cause)
	}
	return fmt.Errorf("still waiting for %s of %d: %w", safetensors.ListRanks(missing), a.cfg.World, cause)
}
