package safetensors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

// readers is the number of jobs in flight.
const readers = 8

type outcome struct {
	job   job
	route gds.Route
	err   error
}

// read fills the tensors, and returns when nothing touches them any more.
func (l *loader) read(ctx context.Context) (err error) {
	r := reader{loader: l, mover: mover{gpu: l.to.gpu()}, open: make([]*file, len(l.src))}
	release, err := r.openFiles()
	defer func() { err = cmp.Or(err, errors.Join(r.closeFiles(), release())) }()
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait() // even if a callback panics
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	jobs, outcomes := make(chan job), make(chan outcome, 8*readers)
	running.Go(func() {
		defer close(jobs)
		for j := range l.jobs() {
			if !send(ctx, jobs, j) {
				return
			}
		}
	})
	for range readers {
		running.Go(func() {
			var window []byte
			for j := range jobs {
				route, err := r.run(ctx, j, &window)
				send(ctx, outcomes, outcome{j, route, err})
			}
		})
	}
	return l.deliver(ctx, outcomes)
}

func send[T job | outcome](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// deliver hands the tensors over as their jobs end, until all have arrived or something fails.
func (l *loader) deliver(ctx context.Context, outcomes <-chan outcome) error {
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	for i := range l.wants {
		if l.wants[i].missing == 0 {
			if err := l.handOver(i); err != nil {
				return err
			}
		}
	}
	for done := int64(0); ; {
		if l.opts.OnProgress != nil {
			l.opts.OnProgress(done, l.total)
		}
		if done == l.total {
			return nil
		}
		var o outcome
		select {
		case o = <-outcomes:
		case <-ctx.Done():
		}
		switch {
		case ctx.Err() != nil:
			return track.Cancelled(ctx)
		case errors.Is(o.err, io.EOF):
			return fmt.Errorf("the file shrank while it was being read (%s): %w", o.err.Error(), io.ErrUnexpectedEOF)
		case o.err != nil:
			return o.err
		}
		done += o.job.bytes
		l.model.Route = l.model.Route.Add(o.route)
		for _, p := range o.job.pieces {
			if l.wants[p.tensor].missing -= p.bytes(); l.wants[p.tensor].missing == 0 {
				if err := l.handOver(p.tensor); err != nil {
					return err
				}
			}
		}
	}
}

func (l *loader) handOver(tensor int) error {
	if l.opts.OnTensor == nil {
		return nil
	}
	return l.opts.OnTensor(l.model.Tensors[tensor])
}

// A reader runs the jobs of a load.
type reader struct {
	*loader
	mover
	open []*file // by shard
}

func (r *reader) openFiles() (release func() error, err error) {
	release = func() error { return nil }
	forGPU, forHost := make([]bool, len(r.src)), make([]bool, len(r.src))
	for i := range r.wants {
		if w := &r.wants[i]; w.missing > 0 && r.gpu != nil && !r.windowed(w) {
			forGPU[w.shard] = true
		} else if w.missing > 0 {
			forHost[w.shard] = true
		}
	}
	for i, sh := range r.src {
		if forHost[i] && r.host == nil {
			host, giveBack, err := r.to.host()
			if err != nil {
				return release, err
			}
			r.host, release = host, giveBack
		}
		if r.open[i], err = r.adopt(sh.file, forGPU[i], forHost[i]); err != nil {
			return release, err
		}
	}
	return release, nil
}

func (r *reader) run(ctx context.Context, j job, window *[]byte) (gds.Route, error) {
	if j.window {
		if *window == nil {
			*window = hostmem.Aligned(windowBytes + hostmem.MaxAlign)
		}
		return r.runWindow(ctx, j, *window)
	}
	spans := make([]span, len(j.pieces))
	for i, p := range j.pieces {
		data, err := r.model.Tensors[p.tensor].part(p.at, p.size)
		if err != nil {
			return gds.Route{}, err
		}
		spans[i] = span{r.open[r.wants[p.tensor].shard], data, p.first}
	}
	return r.move(ctx, false, spans)
}

func (r *reader) runWindow(ctx context.Context, j job, memory []byte) (gds.Route, error) {
	start := j.pieces[0].first
	window := memory[start%hostmem.MaxAlign:][:j.pieces[len(j.pieces)-1].end()-start]
	route, err := r.move(ctx, false, []span{{r.open[r.wants[j.pieces[0].tensor].shard], Data{Host: window}, start}})
	for i := 0; i < len(j.pieces) && err == nil; i++ {
		p := j.pieces[i]
		var to Data
		if to, err = r.model.Tensors[p.tensor].part(p.at, p.bytes()); err != nil {
			break
		}
		from, packed := window[p.first-start:], to.Host
		if to.GPU != nil {
			packed = from[:p.bytes()] // each row moves towards the start, so none is overwritten
		}
		for row := range p.count {
			copy(packed[row*p.size:], from[row*p.stride:][:p.size])
		}
		if to.GPU != nil {
			err = to.GPU.CopyFrom(packed)
			route.Staged += p.bytes()
		}
	}
	return route, err
}
