package ranks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/storage"
)

// A Save is one rank's part in one checkpoint.
type Save struct {
	// Record is the caller's to fill in, until Finish.
	Record record.Record
	// OnCommit, if set, runs on the one rank that has committed the checkpoint.
	OnCommit func(ctx context.Context)

	job   *Job
	name  string
	draft string
}

// Begin starts the checkpoint of that name. Each rank's nth save of a name belongs with the others' nth.
func (j *Job) Begin(name string) *Save {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := j.saves[name]
	j.saves[name]++
	return &Save{
		Record: record.Record{Job: j.id, Name: strings.ToValidUTF8(name, "?"), Save: n, Rank: j.rank, World: j.world},
		job:    j, name: name, draft: filepath.Join(j.Work, fmt.Sprintf("%s%s-%d-%s", draftPrefix, j.id, n, name)),
	}
}

// Shard returns the context, path and options with which package safetensors is to save this rank's pieces.
func (s *Save) Shard(ctx context.Context, places *record.Places, metadata map[string]string) (context.Context, string, *safetensors.SaveOptions, error) {
	opts := &safetensors.SaveOptions{Checksums: true, Metadata: map[string]string{"format": "pt"}}
	maps.Copy(opts.Metadata, metadata)
	opts.Metadata[record.VersionKey], opts.Metadata[record.PlacesKey], opts.Metadata[record.MarkKey] = "1.0", places.String(), s.Record.Mark()
	disk := commit.FSOf(ctx)
	disk.NoDeadDrafts = true // or each rank would try the lock of every other's
	return commit.WithFS(ctx, disk), filepath.Join(s.draft, record.ShardName(s.job.rank)), opts, s.job.CheckReplaceable(s.name)
}

const failurePrefix = "failed-"

// Finish records that the shard is durable, or tells the other ranks why it is not. The last rank to finish commits.
func (s *Save) Finish(ctx context.Context, shardErr error) error {
	s.job.committing.Lock()
	defer s.job.committing.Unlock()
	err := shardErr
	if err == nil {
		err = s.writeRecord(ctx)
	}
	if err != nil && !exists(s.recordPath()) && !s.isAt(s.name) {
		s.noteFailure(ctx, err)
	}
	switch p := s.progress(); {
	case p.gone || len(p.missing) > 0:
	case len(p.failed) > 0:
		s.dropShards(ctx)
	case err == nil:
		err = s.commit(ctx)
	}
	return err
}

func (s *Save) recordPath() string { return filepath.Join(s.draft, record.Name(s.job.rank)) }

func (s *Save) writeRecord(ctx context.Context) error {
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	file, err := s.Record.Encode()
	if err != nil {
		return err
	}
	disk := commit.FSOf(ctx)
	err = disk.WriteFile(s.recordPath(), file)
	// Another rank can see the record, and move the folder, before this one has synced it. That rank has done so too.
	if errors.Is(err, fs.ErrNotExist) && (s.isAt(s.name+NewSuffix) || s.isAt(s.name)) {
		return disk.SyncDir(s.job.Dir)
	}
	return err
}

// noteFailure saves the others from waiting until their deadline, if the disk still takes so much.
func (s *Save) noteFailure(ctx context.Context, cause error) {
	disk := commit.FSOf(ctx)
	if disk.MakeDir(s.draft) != nil {
		return
	}
	// The note gets its name last, since the others read it as soon as they see it. An empty one is better than none.
	note := s.failurePath(s.job.rank)
	_ = os.WriteFile(note+".part", []byte(cause.Error()), 0o666)
	_ = disk.Rename(note+".part", note)
}

func (s *Save) failurePath(rank int) string {
	return filepath.Join(s.draft, failurePrefix+strconv.Itoa(rank))
}

// dropShards frees the room of a save that has failed, and that no rank is writing. The notes stay for those who wait.
func (s *Save) dropShards(ctx context.Context) {
	for rank := range s.job.world {
		_ = commit.FSOf(ctx).Remove(filepath.Join(s.draft, record.ShardName(rank))) // or else it goes with the job
	}
}

// A progress is what the draft says of the ranks.
type progress struct {
	gone            bool // there is no draft: not yet, or no longer
	missing, failed []int
}

func (s *Save) progress() (p progress) {
	listing, err := os.ReadDir(s.draft)
	p.gone = errors.Is(err, fs.ErrNotExist)
	present := make(map[string]bool, len(listing))
	for _, entry := range listing {
		present[entry.Name()] = true
	}
	for rank := range s.job.world {
		if present[failurePrefix+strconv.Itoa(rank)] {
			p.failed = append(p.failed, rank)
		} else if !present[record.Name(rank)] {
			p.missing = append(p.missing, rank)
		}
	}
	return p
}

// FirstRecord returns rank 0's record of a checkpoint, or nil.
func FirstRecord(in storage.FS, path string) *record.Record {
	r, _ := record.Read(in.FilesOf(path), 0)
	return r
}

// isAt reports whether the folder of that name is this checkpoint.
func (s *Save) isAt(name string) bool {
	r := FirstRecord(storage.FS{}, filepath.Join(s.job.Dir, name))
	return r != nil && r.SameSave(&s.Record)
}

// commit may run on several ranks at once. The draft can be renamed only once, and the others find it gone.
func (s *Save) commit(ctx context.Context) error {
	won, err := s.rename(ctx)
	switch p := s.progress(); {
	case !won && !exists(s.draft):
		return nil
	case len(p.failed) > 0: // another rank was first to refuse the pieces, and they may have been dropped since
		return s.failure(p.failed)
	case errors.Is(err, safetensors.ErrFormat):
		err = fmt.Errorf("the ranks' pieces do not make a checkpoint: %w", err)
		s.noteFailure(ctx, err)
		return err
	case err != nil:
		return err
	}
	if s.OnCommit != nil {
		s.OnCommit(ctx)
	}
	_ = s.job.Tidy(ctx, s.job.id) // what stays is only waste, and the next commit tries again
	return nil
}

func (s *Save) rename(ctx context.Context) (won bool, err error) {
	disk, path := commit.FSOf(ctx), filepath.Join(s.job.Dir, s.name)
	if _, err := weights.Inspect(ctx, s.draft, nil); err != nil {
		return false, err
	}
	s.inherit(path)
	if err := disk.SyncDir(s.draft); err != nil {
		return false, err
	}
	if exists(path + NewSuffix) {
		return false, fmt.Errorf("%s%s is in the way. If a failed save left it, start the job again: %w", path, NewSuffix, fs.ErrExist)
	}
	switch err := disk.Rename(s.draft, path); {
	case err == nil:
		return true, disk.SyncDir(s.job.Dir)
	case !errors.Is(err, fs.ErrExist):
		return false, err
	}
	if old := FirstRecord(storage.FS{}, path); old != nil && old.Job == s.job.id && old.Save > s.Record.Save {
		return false, fmt.Errorf("a later save has taken its place: %w", fs.ErrExist)
	}
	if err := s.job.CheckReplaceable(s.name); err != nil {
		return false, err
	}
	if err := disk.Rename(s.draft, path+NewSuffix); err != nil {
		return false, err
	}
	return true, s.job.Settle(ctx, s.name)
}

// inherit keeps a checkpoint as private as the one that it replaces.
func (s *Save) inherit(old string) {
	if !exists(old) {
		return
	}
	commit.Inherit(s.draft, old)
	for rank := range s.job.world {
		commit.Inherit(filepath.Join(s.draft, record.ShardName(rank)), filepath.Join(old, record.ShardName(0)))
		commit.Inherit(filepath.Join(s.draft, record.Name(rank)), filepath.Join(old, record.Name(0)))
	}
}

// The last rank to finish has this long to commit, before those who wait take it for dead. On NFS, it may also not
// have seen the last record but one.
const commitGrace = time.Second

// Wait returns nil once the checkpoint is complete and durable. Finish has returned nil.
func (s *Save) Wait(ctx context.Context) error {
	var allSince time.Time
	for wait := s.job.poller(); ; {
		p := s.progress()
		if (p.gone || len(p.missing) == 0) && allSince.IsZero() {
			allSince = time.Now()
		}
		late := !allSince.IsZero() && time.Since(allSince) > commitGrace
		switch {
		case len(p.failed) > 0:
			return s.failure(p.failed)
		case p.gone && (late && s.isAt(s.name+NewSuffix) || s.isAt(s.name)):
			return commit.FSOf(ctx).SyncDir(s.job.Dir)
		case p.gone && late:
			return fmt.Errorf("the checkpoint has been deleted, or replaced by a later one: %w", fs.ErrNotExist)
		case late:
			s.job.committing.Lock()
			err := s.commit(ctx)
			s.job.committing.Unlock()
			if err != nil {
				return err
			}
			allSince = time.Time{}
			continue
		}
		if err := wait(ctx); err != nil {
			return s.Unfinished(err)
		}
	}
}

// Unfinished returns the error of a wait that has been called off.
func (s *Save) Unfinished(cause error) error {
	p := s.progress()
	if len(p.missing) == 0 || p.gone && (s.isAt(s.name+NewSuffix) || s.isAt(s.name)) {
		return fmt.Errorf("all ranks have finished, and the commit has not: %w", cause)
	}
	return fmt.Errorf("still waiting for %s of %d: %w", record.ListRanks(p.missing), s.job.world, cause)
}

func (s *Save) failure(failed []int) error {
	why, _ := os.ReadFile(s.failurePath(failed[0])) // a full disk leaves it empty too
	if len(why) == 0 {
		return fmt.Errorf("%s failed", record.ListRanks(failed))
	}
	return fmt.Errorf("%s failed. Rank %d says: %s", record.ListRanks(failed), failed[0], strings.ToValidUTF8(string(why), "?"))
}
