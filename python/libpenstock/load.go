//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A read fills packed memory with a stored tensor, or with the box of it that Start and Shape give.
type read struct {
	Object objectID // a *weights.Source
	Name   string
	memory
	Start, Shape []int64
}

// A route is what one load of package weights can do: one source to one device.
type route struct {
	source objectID
	device device
}

// maxRoutesAtOnce bounds the open files, and still keeps the GPUs of a node busy.
const maxRoutesAtOnce = 8

func init() { register("load", load) }

func load(ctx context.Context, j *job, reads []read) (_ nothing, err error) {
	var borrowed loan
	defer func() { err = errors.Join(err, borrowed.end()) }()
	routes := map[route]map[string][]weights.Part{}
	for _, r := range reads {
		way := route{r.Object, r.Device}
		if routes[way] == nil {
			routes[way] = map[string][]weights.Part{}
		}
		part, err := r.part(&borrowed, len(routes[way][r.Name]))
		if err != nil {
			return nothing{}, fmt.Errorf("tensor %q: %w", tensor.Clip(r.Name), err)
		}
		routes[way][r.Name] = append(routes[way][r.Name], part)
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

// part is given the number of earlier parts of the same tensor.
func (r read) part(borrowed *loan, earlier int) (p weights.Part, err error) {
	if earlier > 0 {
		p.Name = fmt.Sprintf("%s (part %d)", r.Name, earlier+1)
	}
	for dim := range min(len(r.Start), len(r.Shape)) {
		p.More = append(p.More, weights.Slice{Dim: dim, Start: r.Start[dim], End: r.Start[dim] + r.Shape[dim]})
	}
	into, err := borrowed.borrow(r.memory)
	adviseHugePages(into.Host)
	p.Into = tensor.Packed(into)
	return p, err
}

func (way route) load(ctx context.Context, j *job, parts map[string][]weights.Part) error {
	source, done, err := useObject[*weights.Source](way.source)
	if err != nil {
		return err
	}
	defer done()
	to, err := handleFor(way.device)
	if err != nil {
		return err
	}
	var reported int64
	_, err = source.Load(ctx, to.Handle(), &weights.LoadOptions{
		Names: slices.Collect(maps.Keys(parts)),
		Parts: func(t weights.Info) ([]weights.Part, error) { return parts[t.Name], nil },
		OnProgress: func(done, _ int64) {
			j.moved.Add(done - reported)
			reported = done
		},
	})
	return err
}
