package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
)

// WriteOptions is a rank's place among those that call [Write].
type WriteOptions struct {
	Rank, World int
	Metadata    map[string]string
	// Timeout, if not 0, bounds the wait for the other ranks to come, and again for them to finish.
	Timeout time.Duration
}

// Write saves one checkpoint into a folder that belongs to no run, from bytes that are never all in memory. Every rank calls
// it, and it returns when the whole checkpoint is durable. It replaces an earlier checkpoint, and refuses a folder that holds
// anything else.
//
// The pieces have no Data: batches gives their bytes, as for safetensors.SaveStream. A rank passes one piece of a tensor at
// most, and none that is Replicated.
func Write(ctx context.Context, h weights.Handle, dir string, pieces []Piece, batches iter.Seq2[[]weights.Data, error], opts WriteOptions) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("checkpoint: write %s: %w", storage.Shown(dir), err)
		}
	}()
	s, err := openSite(ctx, dir)
	if err != nil {
		return err
	}
	s.single = true
	if err := s.checkHoldsOnlyCheckpoint(ctx); err != nil {
		return err
	}
	meeting, stop := opts.within(ctx)
	defer stop()
	r, err := s.openRun(meeting, Config{Rank: opts.Rank, World: opts.World})
	if err != nil {
		return err
	}
	defer func() { r.leaveNoTrace(ctx, err == nil) }()
	a := r.begin("checkpoint", 0)
	share, err := newShare(r.cfg, pieces, &SaveOptions{Metadata: opts.Metadata})
	if err == nil {
		err = a.writeStream(ctx, h, share, batches)
	}
	if err = a.finish(ctx, share, err); !a.reported {
		return err
	}
	waiting, stop := opts.within(ctx)
	defer stop()
	return a.wait(waiting)
}

func (o WriteOptions) within(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, o.Timeout)
}

func (s *site) checkHoldsOnlyCheckpoint(ctx context.Context) error {
	listing, err := s.List(ctx, ".")
	for _, item := range listing {
		if _, ours := safetensors.TagOf(item.Name); !ours && item.DraftOf == "" && item.Name != workDir && item.Name != safetensors.ManifestName {
			return fmt.Errorf("a checkpoint needs a folder of its own, and this one holds %q. Name a new one: %w", item.Name, fs.ErrExist)
		}
	}
	return err
}

func (a *attempt) writeStream(ctx context.Context, h weights.Handle, s *share, batches save.Batches) error {
	if s.report.Parts > 1 || slices.ContainsFunc(s.report.Pieces, func(p reportedPiece) bool { return p.Holders > 1 }) {
		return fmt.Errorf("a stream takes one piece of a tensor at most, and none that is Replicated: %w", fs.ErrInvalid)
	}
	from, handleErr := target.Of(h)
	src, err := save.Stream(from, "", batches)
	if err := cmp.Or(handleErr, err); err != nil {
		return err
	}
	defer src.Close()
	return a.write(ctx, s, src)
}

// leaveNoTrace closes the run. After a commit, the last rank to leave finds the work folder empty, and so deletes it.
func (r *Run) leaveNoTrace(ctx context.Context, committed bool) {
	ctx, stop := storage.ForCleanup(ctx)
	defer stop()
	defer r.site.CloseIdle()
	if committed && r.checkOwner(ctx) == nil && r.cfg.Rank == 0 {
		_ = r.site.Delete(ctx, jobName) // what stays is only waste
	}
	if committed {
		_ = r.site.deleteNotes(ctx, []note{{r.cfg.Rank, r.job.ID, ready}, {r.cfg.Rank, r.job.ID, joined}})
	}
	r.leave()
	_ = errors.Join(r.site.DeleteFolder(ctx, ranksDir), r.site.DeleteFolder(ctx, workDir))
}
