package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
)

// State is a rank's small values by name, such as a random seed or a place in the data: 16 MiB at most.
type State map[string][]byte

// SaveOptions refines a save.
type SaveOptions struct {
	// State is copied at once, and comes back in [Checkpoint.State].
	State State
	// These are as in [safetensors.SaveOptions]. A snapshot needs room for all of this rank's pieces, the replicated ones too.
	Metadata     map[string]string
	Snapshot     *gds.HostBuffer
	HostSnapshot *aio.Buffer
}

// A Saving is one rank's save in progress.
type Saving struct {
	released <-chan struct{}
	done     chan struct{}
	err      error

	attempt *attempt // nil if it never began
	what    string
}

// Released is closed once the pieces' memory may be changed or freed. That is no sign of success.
func (s *Saving) Released() <-chan struct{} { return s.released }

// Done is closed when this rank's part is durable, or has failed.
func (s *Saving) Done() <-chan struct{} { return s.done }

// Wait waits until Done, and returns nil only if this rank's part is durable. The rank may then exit: the last one
// to finish completes the checkpoint.
func (s *Saving) Wait() error {
	<-s.done
	return s.err
}

// WaitAll returns nil once the checkpoint exists durably, with every rank's part, and the steps that it displaces have been
// deleted. It fails as soon as any rank has. If ctx ends first, the error names the ranks that have not finished. The save
// goes on, and can be waited for again.
func (s *Saving) WaitAll(ctx context.Context) error {
	if ctx == nil {
		return s.describe(nilctx.Err)
	}
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	select {
	case <-s.done:
	default:
		return s.describe(s.attempt.explain(ctx, track.Cancelled(ctx)))
	}
	if s.attempt == nil || !s.attempt.reported || errors.As(s.err, new(refusal)) {
		return s.err
	}
	return s.describe(s.attempt.wait(ctx))
}

func (s *Saving) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("checkpoint: %s: %w", s.what, err)
}

// Save is [StartSave], then WaitAll. If ctx ends, it still waits until the pieces' memory is released.
func Save[H safetensors.Handle](ctx context.Context, h H, r *Run, step int64, pieces []Piece, opts *SaveOptions) error {
	s := StartSave(ctx, h, r, step, pieces, opts)
	defer func() { <-s.Released() }()
	return s.WaitAll(ctx)
}

// StartSave saves this rank's pieces in the background, as [safetensors.StartSave] saves tensors. Every rank has to call it
// for the same steps in the same order, even with no pieces. A gds.Handle takes pieces on the host and on any GPU.
//
// A step can be saved again, by all the ranks, after a failure or to replace it. The old checkpoint stays until
// the new one is complete. Saving a step abandons the higher ones that were saved before it, so [Latest] returns it.
func StartSave[H safetensors.Handle](ctx context.Context, h H, r *Run, step int64, pieces []Piece, opts *SaveOptions) *Saving {
	s := &Saving{done: make(chan struct{}), what: fmt.Sprint("save step ", step)}
	s.released, opts = s.done, cmp.Or(opts, &SaveOptions{})
	var err error
	switch {
	case ctx == nil:
		err = nilctx.Err
	case r == nil || r.site == nil:
		err = fmt.Errorf("the run has not been opened: %w", fs.ErrInvalid)
	case step < 0:
		err = fmt.Errorf("the step is negative: %w", fs.ErrInvalid)
	default:
		s.what += " in " + storage.Shown(r.site.address)
		err = s.start(ctx, any(h).(weights.Handle), r, step, pieces, opts)
	}
	if err != nil {
		s.err = s.describe(err)
		close(s.done)
	}
	return s
}

// start fails only if the save cannot take its turn. Any other failure has to be reported to the other ranks.
func (s *Saving) start(ctx context.Context, h weights.Handle, r *Run, step int64, pieces []Piece, opts *SaveOptions) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return fs.ErrClosed
	}
	before := r.last
	s.attempt, r.last = r.begin(stepName(step), step), s
	var share *share
	var src *save.Source
	from, err := target.Of(h)
	if err == nil {
		share, err = newShare(r.cfg, pieces, opts)
	}
	if err == nil {
		src, err = save.Hold(from, "", share.tensors, save.Snapshot{Pinned: opts.Snapshot, Plain: opts.HostSnapshot})
	}
	if err == nil {
		s.released = src.Released()
	}
	go func() {
		defer close(s.done)
		if src != nil {
			err = src.Prepare(ctx, share.files)
		}
		if before != nil {
			<-before.done
		}
		if err == nil {
			err = s.attempt.write(ctx, share, src)
		}
		if src != nil {
			src.Close()
		}
		s.err = s.describe(s.attempt.finish(ctx, share, err))
	}()
	return nil
}
