package main

import (
	"context"
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A saveOrder makes a job that of saving a checkpoint, from tensors that the rank keeps on the GPU.
type saveOrder struct {
	Prepare  bool               `json:"prepare"` // only make the tensors, and meet
	Snapshot bool               `json:"snapshot"`
	Tenth    bool               `json:"tenth"`            // of each tensor; for a peer, of the tensors
	Shapes   map[string][]int64 `json:"shapes,omitempty"` // for a peer
}

// A savingRank has its share of a model on the GPU, with the bytes that the model's files would have.
type savingRank struct {
	run      *checkpoint.Run
	pieces   []checkpoint.Piece
	snapshot *gds.HostBuffer
	step     int64
}

func (c *card) newSavingRank(ctx context.Context, m *model, s share, cfg checkpoint.Config, cleanup *closers) (r *savingRank, err error) {
	r = &savingRank{}
	memory, err := c.handle.Alloc(m.bytes(s))
	if err != nil {
		return nil, err
	}
	cleanup.add(memory.Free)
	if r.snapshot, err = c.handle.AllocHost(m.bytes(s)); err != nil {
		return nil, err
	}
	cleanup.add(r.snapshot.Free)
	var filling errgroup.Group
	filling.SetLimit(4)
	var at int64
	for _, name := range slices.Sorted(maps.Keys(m.tensors)) {
		t, dim := m.tensors[name], -2
		if cutByColumns(name) {
			dim = 1
		}
		p, cutErr := checkpoint.Cut(t.Info, dim, int(s.Rank), int(s.World))
		if p.GPU, err = memory.Slice(at, p.Size()); err != nil || cutErr != nil {
			return nil, errors.Join(err, cutErr, filling.Wait())
		}
		bytes := r.snapshot.Bytes()[at:]
		filling.Go(func() error {
			off, size, stride, count := s.runs(t)
			for row := range count {
				measure.Pattern(t.shard).Fill(bytes[row*size:][:size], off+row*stride)
			}
			return nil
		})
		r.pieces, at = append(r.pieces, p), at+p.Size()
	}
	if err := errors.Join(filling.Wait(), memory.CopyFrom(r.snapshot.Bytes())); err != nil {
		return nil, err
	}
	if r.run, err = checkpoint.Open(ctx, m.Dir, cfg); err != nil {
		return nil, err
	}
	cleanup.add(r.run.Close)
	return r, nil
}

// tenths returns pieces of as many tensors, whose first dimension is a tenth.
func tenths(all []checkpoint.Piece) (_ []checkpoint.Piece, err error) {
	all = slices.Clone(all)
	for i := 0; i < len(all) && err == nil; i++ {
		p := &all[i]
		if p.Replicated {
			continue
		}
		p.Shape, p.FullShape, p.Start = slices.Clone(p.Shape), slices.Clone(p.FullShape), slices.Clone(p.Start)
		rows := (p.Shape[0] + 9) / 10
		p.FullShape[0], p.Start[0], p.Shape[0] = p.FullShape[0]/p.Shape[0]*rows, p.Start[0]/p.Shape[0]*rows, rows
		p.GPU, err = p.GPU.Slice(0, p.Size())
	}
	return all, err
}

// wipeSnapshot keeps it from passing for the next.
func (r *savingRank) wipeSnapshot() error {
	clear(r.snapshot.Bytes())
	return nil
}

// save is timed until the whole checkpoint is durable.
func (r *savingRank) save(ctx context.Context, c *card, order *saveOrder) (u usage, err error) {
	pieces, opts := r.pieces, &checkpoint.SaveOptions{}
	if order.Tenth {
		if pieces, err = tenths(r.pieces); err != nil {
			return u, err
		}
	}
	if order.Snapshot {
		opts.Snapshot = r.snapshot
	}
	r.step++
	debug.FreeOSMemory()
	base, baseErr := residentBytes()
	var released time.Duration
	done := make(chan struct{})
	go func() {
		defer close(done)
		u, err = c.withNewHandle(func(h *gds.Handle) (string, error) {
			start := time.Now()
			saving := checkpoint.StartSave(ctx, h, r.run, r.step, pieces, opts)
			<-saving.Released()
			released = time.Since(start)
			return "", saving.WaitAll(ctx)
		})
	}()
	peak, peakErr := peakResident(done)
	<-done
	u.ReleasedSeconds, u.PeakMiB = released.Seconds(), float64(peak-base)/(1<<20)
	return u, errors.Join(err, baseErr, peakErr)
}
