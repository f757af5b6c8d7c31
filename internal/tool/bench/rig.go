package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A Rig holds the files, buffers and handles of a measurement. One goroutine uses it at a time.
type Rig struct {
	setup Setup
	lanes []*lane
}

// A lane is one target's share of a rig. Between passes its memory holds the file's pattern.
type lane struct {
	Target
	index   int
	memory  *memory
	scratch *measure.File
	filled  bool // the file holds the pattern
}

// NewRig checks that there is room, and only then takes it.
func NewRig(ctx context.Context, s Setup) (*Rig, error) {
	if err := s.CheckRoom(); err != nil {
		return nil, err
	}
	r := &Rig{setup: s}
	for i, target := range s.Targets {
		r.lanes = append(r.lanes, &lane{Target: target, index: i})
	}
	if err := r.each(ctx, func(ctx context.Context, l *lane) error { return l.equip(ctx, s) }); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (l *lane) equip(ctx context.Context, s Setup) (err error) {
	named := s.GPU && s.Mode != gds.ModeStaged // libcufile opens a file again by its path
	// A new seed keeps what an earlier run left behind from passing validation.
	if l.scratch, err = measure.Empty(l.Folder, s.Bytes, measure.Pattern(rand.Uint64()), named); err != nil {
		return fmt.Errorf("make the test file: %w", err)
	}
	if l.memory, err = newMemory(s, l.Device); err != nil {
		return err
	}
	return l.memory.fill(ctx, l.scratch.Pattern)
}

// each runs do for all the lanes at once.
func (r *Rig) each(ctx context.Context, do func(context.Context, *lane) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range r.lanes {
		group.Go(func() error {
			if err := do(ctx, l); err != nil {
				return fmt.Errorf("%s: %w", l.Folder, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Configure gives every target a new handle with these settings.
func (r *Rig) Configure(ctx context.Context, cfg aio.Config) error {
	return r.each(ctx, func(_ context.Context, l *lane) error { return l.memory.configure(cfg) })
}

// Describe returns a description for each target.
func (r *Rig) Describe() (all []Description) {
	for _, l := range r.lanes {
		all = append(all, l.memory.describe())
	}
	return all
}

// Close removes the files and frees the memory.
func (r *Rig) Close() (err error) {
	for _, l := range r.lanes {
		if l.memory != nil {
			err = errors.Join(err, l.memory.close())
		}
		if l.scratch != nil {
			err = errors.Join(err, l.scratch.Remove())
		}
	}
	return err
}
