//go:build linux

package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
)

// The format's tests try every bit of a manifest and of a header. This flips one in each byte of a checkpoint.
func TestAFlippedBitAnywhereIsCaught(t *testing.T) {
	j, rng := openJob(t, t.TempDir(), 2, 0), rand.New(rand.NewPCG(1, 1))
	check(t, together(2, func(rank int) error {
		return Save(t.Context(), j.h, j.runs[rank], 1, cutAll(t, generation(1)[1:], 1, rank, 2), &SaveOptions{State: State{"large": make([]byte, 300)}})
	}))
	fsys := inMemory(t, filepath.Join(j.dir, stepName(1)))
	load := func() error { _, err := safetensors.LoadFS(t.Context(), j.h, fsys, ".", nil); return err }
	check(t, load())
	for _, name := range []string{layout.ManifestName, layout.Tag("").StateName(1), shardName(1)} {
		data := fsys[name].Data
		for at := range data {
			if inPadding := bytes.HasPrefix(data[at:], []byte("    ")); inPadding && at%64 > 0 {
				continue
			}
			bit := byte(1) << rng.IntN(8)
			data[at] ^= bit
			if err := load(); !errors.Is(err, safetensors.ErrFormat) && !errors.Is(err, safetensors.ErrChecksum) {
				t.Fatalf("byte %d of %s: %v", at, name, err)
			}
			data[at] ^= bit
		}
	}
}

func TestFilesOfAnotherSaveAreRefused(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0)
	j.save(1, 1)
	j.save(2, 2)
	other := inMemory(t, filepath.Join(j.dir, stepName(1)))
	for words, spoil := range map[string]func(fstest.MapFS){
		"another save": func(f fstest.MapFS) { f[shardName(1)] = other[shardName(1)] },
		"or rank":      func(f fstest.MapFS) { f[shardName(1)] = f[shardName(0)] },
		"is missing":   func(f fstest.MapFS) { delete(f, shardName(1)) },
		"no manifest":  func(f fstest.MapFS) { delete(f, layout.ManifestName) },
	} {
		fsys := inMemory(t, filepath.Join(j.dir, stepName(2)))
		spoil(fsys)
		_, err := ReadFS(t.Context(), fsys, ".")
		if !isDamage(err) || errors.Is(err, fs.ErrNotExist) || !bytes.Contains([]byte(err.Error()), []byte(words)) {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func spoil(t *testing.T, name string, fromEnd int) {
	data, err := os.ReadFile(name)
	check(t, err)
	data[len(data)-fromEnd] ^= 1
	check(t, os.WriteFile(name, data, 0o644))
}

func TestFallingBackToAnEarlierStep(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0)
	for step := range int64(3) {
		j.save(step, uint64(step))
	}
	spoil(t, filepath.Join(j.dir, stepName(2), layout.ManifestName), 9)
	spoil(t, filepath.Join(j.dir, stepName(1), shardName(1)), 999)
	c, err := Latest(t.Context(), j.dir)
	if check(t, err); c.Step != 1 || len(c.Skipped) != 1 {
		t.Fatalf("the latest is %+v", c)
	}
	_, err = Load(t.Context(), j.h, c, cutAll(t, generation(1), 0, 0, 1), nil)
	testkit.Fails(t, err, safetensors.ErrChecksum, shardName(1), `"weight"`)
	c, err = c.Previous(t.Context())
	check(t, err)
	resumes(t, j.h, c, cutAll(t, generation(0), 0, 0, 1))
	_, err = c.Previous(t.Context())
	notAFreshStart(t, err)

	for step := range int64(2) {
		check(t, os.Remove(filepath.Join(j.dir, stepName(step), shardName(0))))
	}
	if _, err := Latest(t.Context(), j.dir); !errors.Is(err, safetensors.ErrFormat) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a run whose steps are all damaged passes for a new one: %v", err)
	}
}

func notAFreshStart(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a trainer would start from nothing, or go on, after %v", err)
	}
}

func TestOnlyARunWithoutCheckpointsHasNone(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0)
	for _, dir := range []string{j.dir, j.dir + "/new/run"} {
		_, err := Latest(t.Context(), dir)
		testkit.Fails(t, err, fs.ErrNotExist)
	}
	_, err := Read(t.Context(), j.dir+"/absent")
	testkit.Fails(t, err, fs.ErrNotExist)

	j.save(1, 1)
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	links := t.TempDir()
	check(t, errors.Join(os.Symlink("/not/mounted", links+"/volume"), os.Symlink("/not/mounted", filepath.Join(links, stepName(1)))))
	for _, dir := range []string{links + "/volume", links + "/volume/run", links, c.Path} {
		_, err = Latest(t.Context(), dir)
		notAFreshStart(t, err)
	}
	for _, lost := range []string{shardName(1), layout.ManifestName} {
		check(t, os.Remove(filepath.Join(c.Path, lost)))
		_, err = Load(t.Context(), j.h, c, cutAll(t, generation(1), 0, 0, 1), nil)
		notAFreshStart(t, err)
		_, err = Read(t.Context(), c.Path)
		notAFreshStart(t, err)
		_, err = Latest(t.Context(), j.dir)
		notAFreshStart(t, err)
	}
}

func TestLatestWhileStepsAreReplacedAndPruned(t *testing.T) {
	j := openJob(t, quickDir(t), 2, 2)
	j.save(0, 0)
	var floor atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for ctx.Err() == nil {
				least := floor.Load()
				if c, err := Latest(t.Context(), j.dir); err != nil || c.Step < least || c.Skipped != nil {
					t.Errorf("with step %d saved, Latest gave %+v, %v", least, c, err)
					return
				}
			}
		})
	}
	for i := range int64(60) {
		j.save(i/3, 1)
		floor.Store(i / 3)
	}
	stop()
	readers.Wait()
}

func TestALoadGivesTheSaveThatWasFoundOrTouchesNothing(t *testing.T) {
	j, model := openJob(t, t.TempDir(), 2, 1), t.TempDir()
	j.save(1, 1)
	check(t, safetensors.Save(t.Context(), j.h, model, generation(1), nil))
	for _, change := range []struct {
		path string
		do   func()
	}{
		{filepath.Join(j.dir, stepName(1)), func() { j.save(1, 2) }}, {filepath.Join(j.dir, stepName(1)), func() { j.save(2, 2) }},
		{model, func() { check(t, safetensors.Save(t.Context(), j.h, model, generation(2), nil)) }},
	} {
		c, err := Read(t.Context(), change.path)
		check(t, err)
		change.do()
		pieces := cutAll(t, generation(9), 0, 0, 1)
		_, err = Load(t.Context(), j.h, c, pieces, nil)
		testkit.Fails(t, err, ErrReplaced)
		testkit.SameBytes(t, "the caller's memory", pieces[0].Host, generation(9)[0].Host)
	}
}

func TestALoadInProgressSurvivesPruning(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 1)
	j.save(1, 1)
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	prune := sync.OnceFunc(func() { j.save(2, 2) })
	pieces := cutAll(t, generation(9), 0, 0, 1)
	_, err = Load(t.Context(), j.h, c, pieces, &LoadOptions{OnProgress: func(int64, int64) { prune() }})
	check(t, err)
	has(t, j.dir, 2)
	testkit.SameBytes(t, "the weights", pieces[0].Host, generation(1)[0].Host)
}

func TestAnExportDoesNotHideItsStep(t *testing.T) {
	j, export := openJob(t, t.TempDir(), 2, 0), t.TempDir()
	j.save(1, 1)
	step := filepath.Join(j.dir, stepName(1))
	testkit.Fails(t, safetensors.Save(t.Context(), j.h, step, generation(2), nil), fs.ErrExist, "holds a checkpoint")
	// Another library asks nobody.
	check(t, safetensors.Save(t.Context(), j.h, export, generation(2), nil))
	check(t, os.CopyFS(step, os.DirFS(export)))
	latestSeed(t, j.h, j.dir)
	m, err := safetensors.Load(t.Context(), j.h, step, nil)
	check(t, err)
	testkit.SameBytes(t, "the weights", m.Tensor("weight").Host, generation(1)[0].Host)
}
