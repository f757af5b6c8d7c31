//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A read fills packed memory with a stored tensor, or with the box of it that Start and Shape give.
type read struct {
	Object objectID // a model
	Name   string
	memory
	Start, Shape []int64
}

// A model is what tensors are read from: an open one, or a checkpoint.
type model interface {
	io.Closer
	// load fills the parts of each named tensor.
	load(ctx context.Context, to target.Target, parts map[string][]part, onProgress func(done, total int64)) error
}

// A part is a read, and its memory.
type part struct {
	start, shape []int64 // nil for the whole tensor
	into         weights.Data
}

// A route is what one load can do: one model to one device.
type route struct {
	model  objectID
	device device
}

// maxRoutesAtOnce bounds the open files, and still keeps the GPUs of a node busy.
const maxRoutesAtOnce = 8

func init() { register("load", load) }

func load(ctx context.Context, j *job, reads []read) (_ nothing, err error) {
	var borrowed loan
	defer func() { err = errors.Join(err, borrowed.end()) }()
	routes := map[route]map[string][]part{}
	for _, r := range reads {
		way := route{r.Object, r.Device}
		if routes[way] == nil {
			routes[way] = map[string][]part{}
		}
		into, err := borrowed.borrow(r.memory)
		if err != nil {
			return nothing{}, fmt.Errorf("tensor %q: %w", tensor.Clip(r.Name), err)
		}
		adviseHugePages(into.Host)
		routes[way][r.Name] = append(routes[way][r.Name], part{r.Start, r.Shape, tensor.Packed(into)})
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxRoutesAtOnce)
	for way, parts := range routes {
		group.Go(func() (err error) {
			defer reportPanic(&err)
			return way.load(ctx, j, parts)
		})
	}
	return nothing{}, group.Wait()
}

func (way route) load(ctx context.Context, j *job, parts map[string][]part) error {
	from, done, err := useObject[model](way.model)
	if err != nil {
		return err
	}
	defer done()
	to, err := handleFor(way.device)
	if err != nil {
		return err
	}
	var reported int64
	return from.load(ctx, to, parts, func(done, _ int64) {
		j.moved.Add(done - reported)
		reported = done
	})
}
