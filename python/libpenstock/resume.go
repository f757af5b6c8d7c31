//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/target"
)

type findRequest struct {
	Object  objectID
	Address []byte
	Step    *int64 // nil for the latest
}

type foundStep struct {
	*contents
	Step   int64  `json:"step"`
	SaveID string `json:"save_id"`
}

func init() { register("find_step", findStep) }

func findStep(ctx context.Context, _ *job, request findRequest) (*foundStep, error) {
	c, err := find(ctx, string(request.Address), request.Step)
	if err != nil {
		return nil, err
	}
	saved := savedStep{c, make(map[string]weights.Info, len(c.Tensors))}
	for _, t := range c.Tensors {
		saved.tensors[t.Name] = t
	}
	keepObject(request.Object, saved)
	found := &foundStep{describe(c.Path, c.Tensors, c.Metadata), c.Step, c.SaveID}
	for _, skipped := range c.Skipped {
		found.Warnings = append(found.Warnings, "passed over a newer step: "+skipped.Error())
	}
	return found, nil
}

func find(ctx context.Context, dir string, number *int64) (*checkpoint.Checkpoint, error) {
	if number == nil {
		return checkpoint.Latest(ctx, dir)
	}
	steps, err := checkpoint.Steps(ctx, dir)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(steps, func(s checkpoint.Step) bool { return s.Number == *number })
	switch {
	case i >= 0:
		return checkpoint.Read(ctx, steps[i].Path)
	case len(steps) == 0:
		if _, err := checkpoint.Latest(ctx, dir); err != nil { // which knows whether there is really none
			return nil, err
		}
		return find(ctx, dir, number) // the first has just been committed
	}
	// A trainer starts from nothing on fs.ErrNotExist, and this run has checkpoints.
	return nil, fmt.Errorf("the run has no step %d. Its latest is %d: %w", *number, steps[0].Number, fs.ErrInvalid)
}

// A savedStep is a [model] that opens only the shards which a load needs.
type savedStep struct {
	*checkpoint.Checkpoint
	tensors map[string]weights.Info
}

func (savedStep) Close() error { return nil }

func (s savedStep) load(ctx context.Context, to target.Target, parts map[string][]part, onProgress func(done, total int64)) (err error) {
	var pieces []checkpoint.Piece
	for name, ofTensor := range parts {
		for _, p := range ofTensor {
			piece := checkpoint.Piece{Tensor: weights.Tensor{Info: s.tensors[name], Data: p.into}}
			if p.start != nil {
				piece.FullShape, piece.Start, piece.Shape = piece.Shape, p.start, p.shape
			}
			pieces = append(pieces, piece)
		}
	}
	opts := &checkpoint.LoadOptions{OnProgress: onProgress}
	if to.GPU != nil {
		_, err = checkpoint.Load(ctx, to.GPU, s.Checkpoint, pieces, opts)
	} else {
		_, err = checkpoint.Load(ctx, to.Host, s.Checkpoint, pieces, opts)
	}
	return err
}
