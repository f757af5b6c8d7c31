package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/target"
)

// namesModel goes by the name alone, so that a damaged model is an error and not a plain file.
func namesModel(name string) bool {
	if lower := strings.ToLower(name); strings.HasSuffix(lower, ".safetensors") || strings.HasSuffix(lower, ".safetensors.index.json") {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// A loadedModel is an input that is loaded as tensors.
type loadedModel struct {
	shard         *shard // nil for whole tensors
	uneven, whole int    // tensors whose dimension does not divide, and those that lack it

	arrived atomic.Int64
	weights *safetensors.Model
	tensors []tensorReport
}

// examine checks the headers, and returns how many bytes there are to load.
func (m *loadedModel) examine(path string) (total int64, err error) {
	contents, err := safetensors.Inspect(path)
	if err != nil {
		return 0, err
	}
	for _, e := range contents.Tensors {
		if m.shard != nil {
			if e.Info, err = m.partOf(e.Info); err != nil {
				return 0, err
			}
		}
		total += e.Size()
	}
	return total, nil
}

func (m *loadedModel) partOf(t safetensors.Info) (safetensors.Info, error) {
	slice, err := m.shard.slice(t)
	if slice == nil {
		m.whole++
		return t, err
	}
	if t.Shape[slice.Dim]%int64(m.shard.WorldSize) != 0 {
		m.uneven++
	}
	t.Shape = slices.Clone(t.Shape)
	t.Shape[slice.Dim] = slice.End - slice.Start
	return t, err
}

func (m *loadedModel) Progress() int64 { return m.arrived.Load() }

func (m *loadedModel) load(ctx context.Context, mem memory, path string, progress *meter) (total int64, r route, err error) {
	opts := &safetensors.LoadOptions{OnProgress: func(done, _ int64) { m.arrived.Store(done) }}
	if m.shard != nil {
		opts.Slice = m.shard.slice
	}
	progress.watch(m)
	if m.weights, err = mem.loadModel(ctx, path, opts); err != nil {
		return 0, r, err
	}
	for _, t := range m.weights.Tensors {
		m.tensors = append(m.tensors, describeTensor(t.Info, path))
		total += t.Size()
	}
	return total, routeOf(mem.GPU != nil, m.weights.Route), nil
}

func (m *loadedModel) hash(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(filesAtOnce, runtime.GOMAXPROCS(0)))
	for i, t := range m.weights.Tensors {
		group.Go(func() (err error) {
			m.tensors[i].SHA256, err = sha256Of(ctx, target.Data(t.Data))
			return err
		})
	}
	return group.Wait()
}

func (m *loadedModel) text() string {
	var b strings.Builder
	if s := m.shard; s != nil {
		fmt.Fprintf(&b, "  shard   rank %d of %d (%s), along dimension %d\n", s.Rank, s.WorldSize, s.Launcher, s.Dim)
		if m.uneven > 0 {
			fmt.Fprintf(&b, "  uneven  %d of %d tensors: the first ranks get one index more\n", m.uneven, len(m.tensors))
		}
		if m.whole > 0 {
			fmt.Fprintf(&b, "  whole   %d of %d tensors: no such dimension, so every rank gets all\n", m.whole, len(m.tensors))
		}
	}
	for _, t := range m.tensors {
		if t.SHA256 != "" {
			fmt.Fprintf(&b, "  sha256  %s  %s  %s %v\n", t.SHA256, printable(t.Name), t.DType, t.Shape)
		}
	}
	return b.String()
}

// tensorsOf is nil only if no input is a model.
func tensorsOf(files []*loadedFile) (all []tensorReport) {
	for _, f := range files {
		if f.model != nil {
			if all = append(all, f.model.tensors...); all == nil {
				all = []tensorReport{}
			}
		}
	}
	return all
}
