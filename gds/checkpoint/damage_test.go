//go:build linux

package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Packages record and safetensors try every bit of a record and of a header. This flips one in each byte of a checkpoint.
func TestAFlippedBitAnywhereIsCaught(t *testing.T) {
	j, rng := openJob(t, t.TempDir(), 2, 0), rand.New(rand.NewPCG(1, 1))
	check(t, together(2, func(rank int) error {
		return Save(t.Context(), j.h, j.runs[rank], 1, cutAll(t, generation(1)[1:], 1, rank, 2), &SaveOptions{State: State{"seed": {1}}})
	}))
	fsys := inMemory(t, filepath.Join(j.dir, stepName(1)))
	load := func() error { _, err := safetensors.LoadFS(t.Context(), j.h, fsys, ".", nil); return err }
	check(t, load())
	for _, name := range []string{record.Name(0), record.Name(1), record.ShardName(1)} {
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
		"another save than its record": func(f fstest.MapFS) { f[record.ShardName(1)] = other[record.ShardName(1)] },
		"another save than shard-0000": func(f fstest.MapFS) { f[record.Name(1)] = other[record.Name(1)] },
		"this one had 2 ranks":         func(f fstest.MapFS) { f[record.ShardName(2)] = other[record.ShardName(1)] },
		"it is of rank 0":              func(f fstest.MapFS) { f[record.Name(1)] = f[record.Name(0)] },
		"incomplete":                   func(f fstest.MapFS) { delete(f, record.Name(0)); delete(f, record.Name(1)) },
	} {
		fsys := inMemory(t, filepath.Join(j.dir, stepName(2)))
		spoil(fsys)
		_, err := ReadFS(t.Context(), fsys, ".")
		if !isIncomplete(err) || !bytes.Contains([]byte(err.Error()), []byte(words)) {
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
	spoil(t, filepath.Join(j.dir, stepName(2), record.Name(1)), 9)
	spoil(t, filepath.Join(j.dir, stepName(1), record.ShardName(1)), 999)
	c, err := Latest(t.Context(), j.dir)
	if check(t, err); c.Step != 1 || len(c.Skipped) != 1 {
		t.Fatalf("the latest is %+v", c)
	}
	_, err = Load(t.Context(), j.h, c, cutAll(t, generation(1), 0, 0, 1), nil)
	testkit.Fails(t, err, safetensors.ErrChecksum, record.ShardName(1), `"weight"`)
	c, err = c.Previous(t.Context())
	check(t, err)
	resumes(t, j.h, c, cutAll(t, generation(0), 0, 0, 1))
	_, err = c.Previous(t.Context())
	testkit.Fails(t, err, fs.ErrNotExist)

	for step := range int64(2) {
		check(t, os.Remove(filepath.Join(j.dir, stepName(step), record.ShardName(0))))
	}
	if _, err := Latest(t.Context(), j.dir); !errors.Is(err, safetensors.ErrFormat) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a run whose steps are all damaged passes for a new one: %v", err)
	}
}

// testdata/version1 is what job.save wrote on three ranks when the format was fixed. It must load for ever.
func TestVersion1StillLoads(t *testing.T) {
	if seed := latestSeed(t, hostHandle(t), "testdata/version1"); seed != 1 {
		t.Errorf("it has generation %d", seed)
	}
}
