package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"unicode/utf8"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/ranks"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/tensor"
)

// State is a rank's small values by name, such as a random seed or a place in the data: 16 MiB at most.
type State map[string][]byte

// SaveOptions refines a save.
type SaveOptions struct {
	// State is copied at once, and comes back in [Checkpoint.State].
	State State
	// These are as in [safetensors.SaveOptions]. A snapshot needs room for this rank's pieces.
	Metadata     map[string]string
	Snapshot     *gds.HostBuffer
	HostSnapshot *aio.Buffer
}

// A Saving is one rank's save in progress.
type Saving struct {
	released <-chan struct{}
	done     chan struct{}
	err      error

	save *ranks.Save // nil if it never began
	what string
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

// WaitAll returns nil once the checkpoint exists, with every rank's part, durably. It fails as soon as any rank has.
// If ctx ends first, the error names the ranks that have not finished. The save goes on, and can be waited for again.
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
		return s.describe(s.save.Unfinished(track.Cancelled(ctx)))
	}
	if s.err != nil {
		return s.err
	}
	return s.describe(s.save.Wait(ctx))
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

// StartSave saves this rank's pieces in the background, as [safetensors.StartSave] saves tensors. Every rank has to
// call it for that step, even with no pieces. A rank's saves finish in the order in which they were started.
//
// A step can be saved again, by all the ranks, after a failure or to replace it. The old checkpoint stays until
// the new one is complete.
func StartSave[H safetensors.Handle](ctx context.Context, h H, r *Run, step int64, pieces []Piece, opts *SaveOptions) *Saving {
	s := &Saving{done: make(chan struct{}), what: fmt.Sprint("save step ", step)}
	s.released = s.done
	before, err := s.begin(ctx, r, step)
	if err != nil {
		s.err = s.describe(err)
		close(s.done)
		return s
	}
	shard, err := startShard(ctx, h, s.save, pieces, cmp.Or(opts, &SaveOptions{}))
	if err == nil {
		s.released = shard.Released()
	}
	go func() {
		defer close(s.done)
		if err == nil {
			err = shard.Wait()
		}
		if before != nil {
			<-before.done
		}
		s.err = s.describe(s.save.Finish(ctx, err))
	}()
	return s
}

// begin gives s its turn, and returns the save before it.
func (s *Saving) begin(ctx context.Context, r *Run, step int64) (before *Saving, err error) {
	switch {
	case ctx == nil:
		return nil, nilctx.Err
	case r == nil || r.job == nil:
		return nil, fmt.Errorf("the run has not been opened: %w", fs.ErrInvalid)
	case step < 0:
		return nil, fmt.Errorf("the step is negative: %w", fs.ErrInvalid)
	}
	s.what += " in " + r.dir
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, fs.ErrClosed
	}
	s.save = r.job.Begin(stepName(step))
	if r.cfg.Keep > 0 {
		// An old checkpoint that stays is only waste, and the next save tries again.
		s.save.OnCommit = func(ctx context.Context) { _ = discardOld(ctx, r.job.Place, r.cfg.Keep, step) }
	}
	before, r.last = r.last, s
	return before, nil
}

func startShard[H safetensors.Handle](ctx context.Context, h H, save *ranks.Save, pieces []Piece, opts *SaveOptions) (_ *safetensors.Saving, err error) {
	if save.Record.State, err = opts.State.copy(); err != nil {
		return nil, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	tensors, places := make([]safetensors.Tensor, 0, len(pieces)), &record.Places{}
	for i := range pieces {
		p := &pieces[i]
		start, full, err := p.place()
		switch {
		case err != nil:
			return nil, err
		case p.Replicated && storerOf(p.Name, save.Record.World) != save.Record.Rank:
			save.Record.Replicated = append(save.Record.Replicated, p.Name)
		default:
			tensors = append(tensors, p.Tensor)
			places.Add(p.Name, record.Place{Start: start, Shape: full})
		}
	}
	ctx, path, shard, err := save.Shard(ctx, places, opts.Metadata)
	if err != nil {
		return nil, err
	}
	shard.Snapshot, shard.HostSnapshot = opts.Snapshot, opts.HostSnapshot
	return safetensors.StartSave(ctx, h, path, tensors, shard), nil
}

// storerOf spreads the replicated tensors over the ranks, each of which can tell its own from the name alone.
func storerOf(name string, world int) int {
	return int(uint64(crc.Of([]byte(name))) * uint64(world) >> 32)
}

func (s State) copy() (State, error) {
	var total int
	own := make(State, len(s))
	for name, value := range s {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("the name of the state %q is not UTF-8", tensor.Clip(name))
		}
		if total += len(name) + len(value); total > record.MaxStateBytes {
			return nil, errors.New("the state has more than 16 MiB. Save what is large as a tensor of U8")
		}
		own[name] = bytes.Clone(value)
	}
	return own, nil
}
