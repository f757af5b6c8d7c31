//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/gds/checkpoint"
)

// A run is a rank's way to save checkpoints, with its latest save.
type run struct {
	*checkpoint.Run
	last atomic.Pointer[checkpoint.Saving]
}

type runRequest struct{ Object objectID }

type openRunRequest struct {
	Object  objectID
	Address []byte
	Config  checkpoint.Config
	Seconds float64 // to wait for the other ranks
}

type saveStepRequest struct {
	Object objectID
	Step   int64
	Pieces []write
}

func init() {
	register("open_run", openRun)
	register("check_run", checkRun)
	register("save_step", saveStep)
	register("await_step", awaitStep)
}

func openRun(ctx context.Context, _ *job, request openRunRequest) (nothing, error) {
	ctx, stop := context.WithTimeout(ctx, time.Duration(request.Seconds*float64(time.Second)))
	defer stop()
	opened, err := checkpoint.Open(ctx, string(request.Address), request.Config)
	if err == nil {
		keepObject(request.Object, &run{Run: opened})
	}
	return nothing{}, err
}

// checkRun reports whether the run can take another save.
func checkRun(ctx context.Context, _ *job, request runRequest) (bool, error) {
	r, done, err := useObject[*run](request.Object)
	if err != nil {
		return false, err
	}
	defer done()
	if err = r.Check(ctx); errors.Is(err, checkpoint.ErrBusy) {
		return false, nil
	}
	return true, err
}

// saveStep returns when this rank's part is durable.
func saveStep(ctx context.Context, _ *job, request saveStepRequest) (_ nothing, err error) {
	r, done, err := useObject[*run](request.Object)
	if err != nil {
		return nothing{}, err
	}
	defer done()
	var borrowed loan
	defer func() { err = errors.Join(err, borrowed.end()) }()
	from, tensors, err := borrowed.borrowAll(request.Pieces)
	if err != nil {
		return nothing{}, err
	}
	pieces := make([]checkpoint.Piece, len(tensors))
	for i, w := range request.Pieces {
		pieces[i] = checkpoint.Piece{Tensor: tensors[i], FullShape: w.FullShape, Start: w.Start}
	}
	if from.GPU != nil {
		r.last.Store(checkpoint.StartSave(ctx, from.GPU, r.Run, request.Step, pieces, nil))
	} else {
		r.last.Store(checkpoint.StartSave(ctx, from.Host, r.Run, request.Step, pieces, nil))
	}
	return nothing{}, r.last.Load().Wait()
}

// awaitStep returns when the latest save is committed. Python calls it once every rank's part is durable.
func awaitStep(ctx context.Context, _ *job, request runRequest) (nothing, error) {
	r, done, err := useObject[*run](request.Object)
	if err != nil {
		return nothing{}, err
	}
	defer done()
	if r.last.Load() == nil {
		return nothing{}, fmt.Errorf("the run has no save to wait for: %w", fs.ErrInvalid)
	}
	return nothing{}, r.last.Load().WaitAll(ctx)
}
