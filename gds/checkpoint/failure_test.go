//go:build linux

package checkpoint

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestOneRanksFailureReachesTheOthers(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 1)
	j.save(1, 1)
	waiting := j.start(0, 2, 2)
	check(t, waiting.Wait())
	full := commit.WithFS(t.Context(), commit.FS{Before: func(step, _ string) error {
		if step == "create" {
			return syscall.ENOSPC
		}
		return nil
	}})
	testkit.Fails(t, startGeneration(full, t, j.h, j.runs[1], 2, 2).WaitAll(t.Context()), syscall.ENOSPC)
	if err := waiting.WaitAll(t.Context()); err == nil || !strings.Contains(err.Error(), "rank 1 failed") || !strings.Contains(err.Error(), "no space") {
		t.Errorf("rank 0 got %v", err)
	}
	if seed, shards := latestSeed(t, j.h, j.dir), glob(t, j.dir, "draft-*/*.safetensors"); seed != 1 || len(shards) > 0 {
		t.Errorf("generation %d is the latest, and %q take room", seed, shards)
	}
	if j.save(2, 3); latestSeed(t, j.h, j.dir) != 3 {
		t.Error("the second try did not replace the first")
	}
}

func TestThoseWhoWaitCommitIfTheLastRankCannot(t *testing.T) {
	needTime(t)
	j := openJob(t, t.TempDir(), 2, 0)
	waiting := j.start(0, 1, 1)
	check(t, waiting.Wait())
	failing := commit.WithFS(t.Context(), commit.FS{Before: func(_, path string) error {
		if filepath.Base(path) == stepName(1) {
			return syscall.EIO
		}
		return nil
	}})
	testkit.Fails(t, startGeneration(failing, t, j.h, j.runs[1], 1, 1).Wait(), syscall.EIO)
	check(t, waiting.WaitAll(t.Context()))
	latestSeed(t, j.h, j.dir)
}

func TestPiecesThatMakeNoCheckpointAreNotCommitted(t *testing.T) {
	j, w := openJob(t, t.TempDir(), 2, 0), []safetensors.Tensor{random(1, "w", safetensors.U8, 6)}
	lonely := [2][]Piece{}
	lonely[1-storerOf("w", 2)] = []Piece{{Tensor: w[0], Replicated: true}}
	for words, byRank := range map[string][2][]Piece{
		"overlaps":             {{{Tensor: w[0]}}, {{Tensor: w[0]}}},
		"gap":                  {cutAll(t, w, 0, 0, 3), cutAll(t, w, 0, 1, 3)},
		"to be on every rank":  lonely,
		"has the shape":        {cutAll(t, w, 0, 0, 2), cutAll(t, []safetensors.Tensor{random(1, "w", safetensors.U8, 7)}, 0, 1, 2)},
		"within the FullShape": {{{Tensor: w[0], FullShape: []int64{6}, Start: []int64{1}}}, nil},
	} {
		check(t, together(2, func(rank int) error {
			if err := Save(t.Context(), j.h, j.runs[rank], 1, byRank[rank], nil); err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), `"w"`) {
				t.Errorf("%s: rank %d got %v", words, rank, err)
			}
			return nil
		}))
	}
	if all := names(t, j.dir); len(all) != 1 {
		t.Errorf("the run has %q", all)
	}
}

// Ranks that finish together all try to commit, while the first to fail writes its note and the next drops the shards.
func TestEveryRankLearnsWhyPiecesWereRefused(t *testing.T) {
	const world = 6
	j := openJob(t, t.TempDir(), world, 0)
	pieces := []Piece{{Tensor: random(1, "w", safetensors.U8, 6)}}
	for step := range int64(20) {
		check(t, together(world, func(rank int) error {
			if err := Save(t.Context(), j.h, j.runs[rank], step, pieces, nil); err == nil || !strings.Contains(err.Error(), "overlaps") {
				t.Errorf("rank %d got %v", rank, err)
			}
			return nil
		}))
	}
}
