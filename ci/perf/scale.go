package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/ci/internal/procfile"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	// resumeVariable holds a run's folder, and makes this program a rank that resumes from it.
	resumeVariable = "PENSTOCK_PERF_RESUME"
	scaleTensors   = 1000
	resumingRank   = 5
)

// smallPieces returns a rank's rows of tensors that have one for each rank.
func smallPieces(rank, world int) (pieces []checkpoint.Piece, err error) {
	for i := 0; i < scaleTensors && err == nil; i++ {
		var p checkpoint.Piece
		p, err = checkpoint.Cut(weights.Info{Name: fmt.Sprint("layers.", i, ".weight"), DType: weights.U8, Shape: []int64{int64(world), 64}}, 0, rank, world)
		p.Host = make([]byte, p.Size())
		measure.Pattern(i).Fill(p.Host, int64(rank)*p.Size())
		pieces = append(pieces, p)
	}
	return pieces, err
}

// A resumeCost is of one whole process.
type resumeCost struct{ CPUSeconds, PeakBytes, ReadBytes, OpenedFiles float64 }

func resumeAsRank(ctx context.Context, dir string) error {
	steps, err := checkpoint.Steps(ctx, dir)
	if err != nil || len(steps) != 1 {
		return fmt.Errorf("%s has %d steps: %w", dir, len(steps), err)
	}
	opened, err := watchOpens(steps[0].Path)
	if err != nil {
		return err
	}
	h, err := aio.New(aio.Config{})
	if err != nil {
		return err
	}
	latest, err := checkpoint.Latest(ctx, dir)
	if err != nil {
		return err
	}
	pieces, err := smallPieces(resumingRank, len(latest.State))
	for _, p := range pieces {
		clear(p.Host)
	}
	if err == nil {
		_, err = checkpoint.Load(ctx, h, latest, pieces, nil)
	}
	cpu := cpuTime()
	peak, peakErr := procfile.Bytes("/proc/self/status", "VmHWM")
	read, readErr := procfile.Bytes("/proc/self/io", "rchar")
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = measure.Pattern(i).Verify(ctx, pieces[i].Host, resumingRank*pieces[i].Size())
	}
	cost := resumeCost{cpu.Seconds(), float64(peak), float64(read), float64(opened())}
	return errors.Join(err, peakErr, readErr, json.NewEncoder(os.Stdout).Encode(cost))
}

// A countingStore counts the calls that are made while a save is committed.
type countingStore struct {
	storage.Store
	calls *atomic.Int64
}

func (s countingStore) Put(ctx context.Context, name string, data []byte, opts storage.WriteOptions) error {
	s.calls.Add(1)
	return s.Store.Put(ctx, name, data, opts)
}

func (s countingStore) Get(ctx context.Context, name string) ([]byte, error) {
	s.calls.Add(1)
	return s.Store.Get(ctx, name)
}

func (s countingStore) Has(ctx context.Context, name string) (bool, error) {
	s.calls.Add(1)
	return s.Store.Has(ctx, name)
}

func (s countingStore) List(ctx context.Context, dir string) ([]storage.Item, error) {
	s.calls.Add(1)
	return s.Store.List(ctx, dir)
}

func (s countingStore) Delete(ctx context.Context, names ...string) error {
	s.calls.Add(int64(len(names)))
	return s.Store.Delete(ctx, names...)
}

// saveAsWorld has the ranks of this process save one step, and returns their calls to the store.
func saveAsWorld(ctx context.Context, dir string, world int) (_ int64, err error) {
	var calls atomic.Int64
	storage.RegisterStore("counted", func(_ context.Context, address string) (storage.Store, error) {
		folder, err := storage.OpenFolder(strings.TrimPrefix(address, "counted://"))
		return countingStore{folder, &calls}, err
	})
	h, err := aio.New(aio.Config{})
	if err != nil {
		return 0, err
	}
	cleanup := closers{h.Close}
	defer func() { err = errors.Join(err, cleanup.close()) }()
	runs := make([]*checkpoint.Run, world)
	opening, openCtx := errgroup.WithContext(ctx)
	for rank := range runs {
		opening.Go(func() (err error) {
			runs[rank], err = checkpoint.Open(openCtx, "counted://"+dir, checkpoint.Config{Rank: rank, World: world})
			return err
		})
	}
	err = opening.Wait()
	for _, run := range runs {
		if run != nil {
			cleanup.add(run.Close)
		}
	}
	if err != nil {
		return 0, err
	}
	calls.Store(0)
	savings := make([]*checkpoint.Saving, world)
	var saving errgroup.Group
	saving.SetLimit(16)
	for rank, run := range runs {
		saving.Go(func() error {
			pieces, err := smallPieces(rank, world)
			savings[rank] = checkpoint.StartSave(ctx, h, run, 1, pieces, nil)
			return errors.Join(err, savings[rank].Wait())
		})
	}
	err = saving.Wait()
	for i := 0; i < world && err == nil; i++ {
		err = savings[i].WaitAll(ctx)
	}
	return calls.Load(), err
}

type worldRows struct{ cpu, memory, read, opened, calls *row }

func (p *plan) addWorld(ctx context.Context, world int) (r worldRows, _ error) {
	dir, err := os.MkdirTemp(p.dir, "penstock-world-")
	if err != nil {
		return r, err
	}
	p.cleanup.add(func() error { return os.RemoveAll(dir) })
	calls, err := saveAsWorld(ctx, dir, world)
	self, selfErr := os.Executable()
	of := func(what string, u unit) *row { return figure(fmt.Sprintf("%d ranks: %s", world, what), u) }
	r = worldRows{of("CPU time of one rank's resume", seconds), of("its peak memory", mebibytes), of("KiB that it reads", number),
		of("files that it opens", number), of("a save's calls to the store, for each rank", number)}
	p.addMany(func(ctx context.Context) ([]float64, error) {
		rank := exec.CommandContext(ctx, self)
		rank.Env, rank.Stderr = append(rank.Environ(), resumeVariable+"="+dir), os.Stderr
		answer, err := rank.Output()
		var c resumeCost
		err = errors.Join(err, json.Unmarshal(answer, &c))
		return []float64{c.CPUSeconds, c.PeakBytes / (1 << 20), c.ReadBytes / 1024, c.OpenedFiles, float64(calls) / float64(world)}, err
	}, r.cpu, r.memory, r.read, r.opened, r.calls)
	return r, errors.Join(err, selfErr)
}

func planCheckpointScale(ctx context.Context, p *plan) error {
	p.title = fmt.Sprintf("A checkpoint of %d tensors, saved by ranks in one process", scaleTensors)
	few, err := p.addWorld(ctx, max(64/int(p.shrink), resumingRank+1))
	if err != nil {
		return err
	}
	many, err := p.addWorld(ctx, max(1024/int(p.shrink), resumingRank+2))
	const resume, growth = "One rank's resume at 1,024 ranks", "From 64 to 1,024 ranks"
	p.want(
		goal{work: resume, text: "under 0.3 CPU seconds", row: many.cpu, holds: atMost(0.3)},
		goal{work: resume, text: "under 40 MB", row: many.memory, holds: atMost(40e6 / (1 << 20))},
		goal{work: resume, text: "under 10 files opened", row: many.opened, holds: atMost(9)},
		goal{work: growth, text: "a rank opens no more files", row: many.opened, lowestOf: []*row{few.opened}, holds: atMost(1)},
		goal{work: growth, text: "it reads at most twice the bytes", row: many.read, lowestOf: []*row{few.read}, holds: atMost(2)},
		goal{work: growth, text: "a save makes no more calls for each rank, within 10%", row: many.calls, lowestOf: []*row{few.calls}, holds: atMost(1.1)},
	)
	return err
}
