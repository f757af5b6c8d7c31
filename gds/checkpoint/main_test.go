//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/handles"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

var check = testkit.Check

var hostHandle = handles.Host

// gpuHandle is on the double or, with PENSTOCK_TEST_GPU=1, on a real GPU.
func gpuHandle(t *testing.T) *gds.Handle {
	if !cudadouble.RealGPU() {
		cudadouble.Need(t)
	}
	h, err := gds.New(gds.Config{Mode: gds.ModeStaged, StagingBytes: 4 << 20})
	if err != nil {
		testkit.Lacks(t, testkit.GPU, "%v", err)
	}
	t.Cleanup(func() { check(t, h.Close()) })
	return h
}

func random(seed uint64, name string, dtype safetensors.DType, shape ...int64) safetensors.Tensor {
	info := safetensors.Info{Name: name, DType: dtype, Shape: shape}
	return safetensors.Tensor{Info: info, Data: safetensors.Data{Host: testkit.Random(seed, int(info.Size()))}}
}

// generation has the same names and shapes for every seed, so that a mixture would load.
func generation(seed uint64) []safetensors.Tensor {
	return []safetensors.Tensor{
		random(seed<<8, "weight", safetensors.BF16, 70, 501), random(seed<<8+1, "experts", safetensors.F32, 5, 4, 3),
		random(seed<<8+2, "bias", safetensors.U8, 2), random(seed<<8+3, "step", safetensors.I64),
	}
}

// bytesOf picks a piece's bytes out of the whole tensor, one element at a time.
func bytesOf(whole safetensors.Tensor, p Piece) []byte {
	if p.Start == nil {
		return slices.Clone(whole.Host)
	}
	width := int64(whole.DType.Bits() / 8)
	picked := make([]byte, 0, p.Size())
	for i := range p.Size() / width {
		var at int64
		for d, step := len(p.Shape)-1, width; d >= 0; d-- {
			at += (p.Start[d] + i%p.Shape[d]) * step
			i, step = i/p.Shape[d], step*whole.Shape[d]
		}
		picked = append(picked, whole.Host[at:at+width]...)
	}
	return picked
}

func cutAll(t testing.TB, tensors []safetensors.Tensor, dim, rank, world int) (pieces []Piece) {
	for _, whole := range tensors {
		p, err := Cut(whole.Info, dim, rank, world)
		check(t, err)
		p.Host = bytesOf(whole, p)
		pieces = append(pieces, p)
	}
	return pieces
}

// resumes checks that c gives these pieces, which are on the host.
func resumes[H safetensors.Handle](t testing.TB, h H, c *Checkpoint, want []Piece) {
	t.Helper()
	empty := slices.Clone(want)
	for i := range empty {
		empty[i].Host = nil
	}
	m, err := Load(t.Context(), h, c, empty, nil)
	check(t, err)
	byName := map[string][]safetensors.Tensor{}
	for _, got := range m.Tensors {
		byName[got.Name] = append(byName[got.Name], got)
	}
	for _, p := range want {
		got := byName[p.Name][0]
		byName[p.Name] = byName[p.Name][1:]
		if got.GPU != nil {
			got.Host = make([]byte, got.GPU.Len())
			check(t, got.GPU.CopyTo(got.Host))
		}
		testkit.SameBytes(t, fmt.Sprintf("%s %v at %v of %v", p.Name, p.Shape, p.Start, p.FullShape), got.Host, p.Host)
	}
	if m.Unverified > 0 {
		t.Errorf("%d bytes are unverified", m.Unverified)
	}
	check(t, m.Free())
}

// together runs the ranks as goroutines.
func together(world int, rank func(int) error) error {
	errs := make([]error, world)
	var running sync.WaitGroup
	for i := range errs {
		running.Go(func() { errs[i] = rank(i) })
	}
	running.Wait()
	return errors.Join(errs...)
}

type faultyKey struct{}

// through has the runs that are opened with the context use f.
func through(ctx context.Context, f *storetest.Faulty) context.Context {
	return context.WithValue(ctx, faultyKey{}, f)
}

func init() {
	openStore = func(ctx context.Context, address string) (storage.Store, error) {
		store, err := storage.OpenStore(ctx, address)
		if err != nil {
			return nil, err
		}
		if f, ok := ctx.Value(faultyKey{}).(*storetest.Faulty); ok {
			f.Store = store
			return f, nil
		}
		return store, nil
	}
}

// hurry shortens the waits for locks.
func hurry(t *testing.T, to time.Duration) {
	renewal = to
	t.Cleanup(func() { renewal = storage.DefaultRenewal })
}

// A job is all the ranks of one, in this process.
type job struct {
	testing.TB
	h      *aio.Handle
	dir    string
	runs   []*Run
	stores []*storetest.Faulty
}

func openJob(t testing.TB, dir string, world, keep int) *job {
	return openJobAt(t, Config{World: world, Keep: keep}, dir)
}

// openJobAt gives the ranks the folders in turn, which are mounts of one.
func openJobAt(t testing.TB, cfg Config, dirs ...string) *job {
	t.Helper()
	j := &job{t, hostHandle(t), dirs[0], make([]*Run, cfg.World), make([]*storetest.Faulty, cfg.World)}
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	check(t, together(cfg.World, func(rank int) (err error) {
		cfg := cfg
		cfg.Rank, j.stores[rank] = rank, &storetest.Faulty{}
		j.runs[rank], err = Open(through(ctx, j.stores[rank]), dirs[rank%len(dirs)], cfg)
		return err
	}))
	t.Cleanup(j.close)
	return j
}

func (j *job) close() {
	for _, r := range j.runs {
		check(j, r.Close())
	}
	j.runs = nil
}

func startGeneration(ctx context.Context, t testing.TB, h *aio.Handle, r *Run, step int64, seed uint64) *Saving {
	pieces := cutAll(t, generation(seed), 1, r.cfg.Rank, r.cfg.World)
	return StartSave(ctx, h, r, step, pieces, &SaveOptions{State: State{"seed": {byte(seed)}, "rank": {byte(r.cfg.Rank)}}})
}

func (j *job) start(rank int, step int64, seed uint64) *Saving {
	return startGeneration(j.Context(), j, j.h, j.runs[rank], step, seed)
}

func (j *job) save(step int64, seed uint64) {
	j.Helper()
	check(j, together(len(j.runs), func(rank int) error { return j.start(rank, step, seed).WaitAll(j.Context()) }))
}

// latestSeed checks that Latest is one whole generation, with its state.
func latestSeed(t testing.TB, h *aio.Handle, dir string) uint64 {
	t.Helper()
	c, err := Latest(t.Context(), dir)
	check(t, err)
	seed := c.State[0]["seed"][0]
	for rank, state := range c.State {
		if state["seed"][0] != seed || state["rank"][0] != byte(rank) {
			t.Fatalf("the state is %v", c.State)
		}
	}
	resumes(t, h, c, cutAll(t, generation(uint64(seed)), 0, 0, 1))
	return uint64(seed)
}

func names(t testing.TB, dir string) (all []string) {
	listing, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range listing {
		all = append(all, entry.Name())
	}
	return all
}

// shardName is that of a rank's only shard, in the first save of a step.
func shardName(rank int) string { return layout.Tag("").ShardName(layout.Shard{Rank: rank, Parts: 1}) }

// has checks which steps' folders a run has.
func has(t testing.TB, dir string, steps ...int64) {
	t.Helper()
	want := []string{workDir}
	for _, n := range steps {
		want = append(want, stepName(n))
	}
	if got := names(t, dir); !slices.Equal(got, want) {
		t.Fatalf("the run has %q, want %q", got, want)
	}
}

// waste returns the markers, drafts and reports in a run, and the shards that no manifest lists.
func waste(t testing.TB, dir string) (all []string) {
	check(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		tag, ours := layout.TagOf(entry.Name())
		m, _ := layout.ReadManifest(storage.FS{}, filepath.Dir(name))
		if ours && (m == nil || m.Tag != tag || entry.Name() == tag.MarkerName()) || strings.Contains(entry.Name(), "penstock-tmp") || strings.HasPrefix(entry.Name(), savePrefix) {
			all = append(all, strings.TrimPrefix(name, dir))
		}
		return err
	}))
	return all
}

func soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	t.Cleanup(cancel)
	return ctx
}

func says(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

// needTime leaves a slow test to the one plain run on the double.
func needTime(t *testing.T) {
	if testing.Short() || testkit.Sanitized || cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Long, "the plain run covers it")
	}
}

// quickDir spares a test its thousands of syncs, which make no difference to a kill.
func quickDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "penstock-") //nolint:usetesting // that would be on the disk
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}
