//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

func TestACheckpointExistsOnlyWithEveryPart(t *testing.T) {
	j := openJob(t, t.TempDir(), 4, 0)
	first, third := j.start(0, 5, 1), j.start(2, 5, 1)
	check(t, errors.Join(first.Wait(), third.Wait()))
	testkit.Fails(t, third.WaitAll(soon(t)), context.DeadlineExceeded, "step 5", "ranks 1, 3 of 4")
	_, err := Latest(t.Context(), j.dir)
	testkit.Fails(t, err, fs.ErrNotExist)
	_, err = safetensors.Inspect(filepath.Join(j.dir, stepName(5)))
	testkit.Fails(t, err, safetensors.ErrFormat, "incomplete")
	if steps, err := Steps(t.Context(), j.dir); steps != nil || err != nil {
		t.Errorf("the steps are %v, %v", steps, err)
	}

	// Nobody has to wait for the others.
	check(t, errors.Join(j.start(3, 5, 1).Wait(), j.start(1, 5, 1).Wait()))
	latestSeed(t, j.h, j.dir)
	check(t, third.WaitAll(t.Context()))
}

// PyTorch reads every *.safetensors of a folder, and fails on an empty one.
func TestPyTorchSeesOneWholeSaveOrAMarker(t *testing.T) {
	j := openJob(t, quickDir(t), 2, 1)
	var mu sync.Mutex
	for _, s := range j.stores {
		s.After = func(storetest.Op) error {
			mu.Lock()
			defer mu.Unlock()
			shards, _ := filepath.Glob(filepath.Join(j.dir, stepName(1), "*.safetensors"))
			if len(shards) > 0 && !slices.ContainsFunc(shards, func(name string) bool { return strings.Contains(name, "unfinished") }) {
				if _, err := Read(t.Context(), filepath.Dir(shards[0])); err != nil || len(shards) != 2 {
					t.Errorf("the folder has %q: %v", shards, err)
				}
			}
			return nil
		}
	}
	for seed, step := range []int64{1, 1, 2} {
		check(t, errors.Join(j.start(0, step, uint64(seed)).Wait(), j.start(1, step, uint64(seed)).Wait()))
	}
}

func TestAStepThatIsSavedAgainStaysPrivateAndKeepsTheUsersFiles(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0)
	j.save(1, 1)
	step := filepath.Join(j.dir, stepName(1))
	check(t, errors.Join(os.Chmod(filepath.Join(step, shardName(0)), 0o600), os.WriteFile(step+"/notes.txt", nil, 0o600)))
	j.save(1, 2)
	for _, name := range names(t, step) {
		if info, err := os.Stat(filepath.Join(step, name)); err != nil || info.Mode().Perm() != 0o600 && name != layout.ManifestName {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
	if all := names(t, step); len(all) != 4 || all[0] != "notes.txt" {
		t.Errorf("the step has %q", all)
	}
}

func TestASaveDisplacesOnlyACheckpointOfItsRun(t *testing.T) {
	other, dir := openJob(t, t.TempDir(), 1, 0), t.TempDir()
	other.save(1, 1)
	check(t, os.Symlink(filepath.Join(other.dir, stepName(1)), filepath.Join(dir, stepName(1))))
	check(t, safetensors.Save(t.Context(), other.h, filepath.Join(dir, stepName(2), shardName(0)), generation(1), nil))
	j := openJob(t, dir, 1, 0)
	testkit.Fails(t, j.start(0, 1, 2).Wait(), fs.ErrExist, "symbolic link")
	testkit.Fails(t, j.start(0, 2, 2).Wait(), fs.ErrExist, "no checkpoint of Penstock's")
	if latestSeed(t, j.h, other.dir) != 1 || len(names(t, filepath.Join(dir, stepName(2)))) != 1 {
		t.Error("the files have changed")
	}
	// One of ours that has lost its manifest can be saved again.
	j.save(3, 3)
	check(t, os.Remove(filepath.Join(dir, stepName(3), layout.ManifestName)))
	if j.save(3, 4); latestSeed(t, j.h, dir) != 4 {
		t.Error("the step was not replaced")
	}
}

func TestReplicatedBytesAreStoredOnceAndSpreadEvenly(t *testing.T) {
	j := openJob(t, t.TempDir(), 4, 0)
	var tensors []safetensors.Tensor
	for i := range 24 {
		tensors = append(tensors, random(uint64(i), fmt.Sprint("t", i), safetensors.U8, 2, int64(1000*(1+i%5))))
	}
	// Half of them are on every rank. The others are cut in two, with each half on two ranks.
	check(t, together(4, func(rank int) error {
		pieces := cutAll(t, tensors[:12], 0, rank%2, 2)
		for i := range pieces {
			pieces[i].Replicated, pieces[i].Group = true, []int{rank, rank ^ 2}
		}
		pieces = append(pieces, cutAll(t, tensors[12:], 2, rank, 4)...)
		rand.Shuffle(len(pieces), func(a, b int) { pieces[a], pieces[b] = pieces[b], pieces[a] })
		return Save(t.Context(), j.h, j.runs[rank], 1, pieces, nil)
	}))
	var total int64
	for _, whole := range tensors {
		total += whole.Size()
	}
	for rank := range 4 {
		c, err := safetensors.Inspect(filepath.Join(j.dir, stepName(1), shardName(rank)))
		check(t, err)
		var stored int64
		for _, e := range c.Tensors {
			stored += e.Size()
		}
		if share := float64(stored) / float64(total); share < 0.22 || share > 0.28 {
			t.Errorf("rank %d stores %d of %d bytes", rank, stored, total)
		}
	}
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	resumes(t, j.h, c, cutAll(t, tensors, 1, 0, 1))
}

func TestSnapshotReleasesBeforeAnyWrite(t *testing.T) {
	h, j := gpuHandle(t), openJob(t, t.TempDir(), 1, 0)
	snapshot, err := h.AllocHost(1 << 20)
	check(t, err)
	pieces := cutAll(t, generation(1), 0, 0, 1)
	for i := range pieces {
		b, err := h.Alloc(pieces[i].Size())
		check(t, err)
		check(t, b.CopyFrom(pieces[i].Host))
		pieces[i].Data = safetensors.Data{GPU: b}
	}
	gate := make(chan struct{})
	j.stores[0].Before = func(op storetest.Op) error {
		if op.Changes() {
			<-gate
		}
		return nil
	}
	state := State{"seed": {1}, "rank": {0}}
	s := StartSave(t.Context(), h, j.runs[0], 1, pieces, &SaveOptions{Snapshot: snapshot, State: state})
	<-s.Released()
	for _, p := range pieces {
		check(t, errors.Join(p.GPU.CopyFrom(make([]byte, p.Size())), p.GPU.Free()))
	}
	state["seed"][0]++
	testkit.Fails(t, s.WaitAll(soon(t)), context.DeadlineExceeded, "rank 0 of 1")
	close(gate)
	check(t, errors.Join(s.WaitAll(t.Context()), snapshot.Free()))
	latestSeed(t, j.h, j.dir)
}

func TestWriteLeavesOnlyTheCheckpoint(t *testing.T) {
	h, dir := hostHandle(t), filepath.Join(t.TempDir(), "pieces")
	write := func(seed uint64, world int) error {
		return together(world, func(rank int) error {
			pieces := cutAll(t, generation(seed)[:2], 1, rank, world)
			data := []safetensors.Data{pieces[0].Data, pieces[1].Data}
			return Write(t.Context(), h, dir, pieces, func(yield func([]safetensors.Data, error) bool) { yield(data, nil) }, WriteOptions{Rank: rank, World: world})
		})
	}
	for seed, world := range []int{3, 2} {
		check(t, write(uint64(seed), world))
		c, err := Read(t.Context(), dir)
		check(t, err)
		if resumes(t, h, c, cutAll(t, generation(uint64(seed))[:2], 0, 0, 1)); len(names(t, dir)) != world+1 || c.Step != -1 {
			t.Errorf("the folder has %q, and the step is %d", names(t, dir), c.Step)
		}
	}
	check(t, os.WriteFile(dir+"/config.json", nil, 0o644))
	testkit.Fails(t, write(9, 1), fs.ErrExist, "config.json")
}

func TestPiecesOnSeveralGPUs(t *testing.T) {
	first, j := gpuHandle(t), openJob(t, t.TempDir(), 1, 0)
	second, err := gds.New(gds.Config{Device: 1, Mode: gds.ModeStaged, StagingBytes: 4 << 20})
	if err != nil {
		testkit.Lacks(t, "second-gpu", "%v", err)
	}
	defer func() { check(t, second.Close()) }()
	var pieces []Piece
	for device, h := range []*gds.Handle{first, second} {
		for _, p := range cutAll(t, generation(1)[:2], 1, device, 2) {
			b, err := h.Alloc(p.Size())
			check(t, err)
			defer func() { check(t, b.Free()) }()
			check(t, b.CopyFrom(p.Host))
			p.Data = safetensors.Data{GPU: b}
			pieces = append(pieces, p)
		}
	}
	snapshot, err := first.AllocHost(1 << 20)
	check(t, err)
	for step, opts := range []*SaveOptions{nil, {Snapshot: snapshot}} {
		check(t, Save(t.Context(), first, j.runs[0], int64(step), pieces, opts))
		c, err := Latest(t.Context(), j.dir)
		check(t, err)
		resumes(t, second, c, cutAll(t, generation(1)[:2], 0, 0, 1))
	}
	check(t, snapshot.Free())
}
