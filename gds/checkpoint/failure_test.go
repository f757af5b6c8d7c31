//go:build linux

package checkpoint

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

// failing fails the calls of a kind whose names end so.
func failing(kind storetest.Kind, suffix string, err error) func(storetest.Op) error {
	return func(op storetest.Op) error {
		if op.Kind == kind && strings.HasSuffix(op.Name, suffix) {
			return err
		}
		return nil
	}
}

func TestOneRanksFailureReachesTheOthers(t *testing.T) {
	j := openJob(t, t.TempDir(), 3, 1)
	j.save(1, 1)
	waiting := j.start(0, 2, 2)
	check(t, waiting.Wait())
	j.stores[1].Before = failing(storetest.Create, "", syscall.ENOSPC)
	testkit.Fails(t, j.start(1, 2, 2).WaitAll(t.Context()), syscall.ENOSPC)
	says(t, waiting.WaitAll(t.Context()), "rank 1 failed", "no space")
	if left := names(t, filepath.Join(j.dir, stepName(2))); len(left) != 1 {
		t.Errorf("%q take room", left)
	}
	says(t, j.start(2, 2, 2).Wait(), "rank 1 failed")
	if seed := latestSeed(t, j.h, j.dir); seed != 1 || waste(t, j.dir) != nil {
		t.Errorf("generation %d is the latest, and %q are left", seed, waste(t, j.dir))
	}
	j.stores[1].Before = nil
	if j.save(2, 3); latestSeed(t, j.h, j.dir) != 3 {
		t.Error("the second try did not replace the first")
	}
}

func TestASaveThatARankSkippedGivesItsRoomBack(t *testing.T) {
	for skipper := range 2 {
		j := openJob(t, t.TempDir(), 2, 0)
		lonely := j.start(1-skipper, 1, 1)
		check(t, errors.Join(j.start(1-skipper, 2, 2).Wait(), j.start(skipper, 2, 2).Wait()))
		says(t, lonely.WaitAll(t.Context()), fmt.Sprintf("rank %d went on to a later save", skipper))
		has(t, j.dir, 2)
	}
}

func TestARankMayBeSeveralSavesAhead(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 1)
	var savings []*Saving
	for rank := range 2 {
		for seed, step := range []int64{1, 2, 2, 3} {
			savings = append(savings, j.start(rank, step, uint64(seed)))
			check(t, savings[len(savings)-1].Wait())
		}
	}
	// They were all committed, although only the last is still there.
	for _, s := range savings {
		check(t, s.WaitAll(t.Context()))
	}
	has(t, j.dir, 3)
}

func TestThoseWhoWaitCommitIfTheLastRankCannot(t *testing.T) {
	hurry(t, 40*time.Millisecond)
	for _, err := range []error{syscall.EIO, storetest.ErrKilled} {
		j := openJob(t, t.TempDir(), 2, 0)
		waiting := j.start(0, 1, 1)
		check(t, waiting.Wait())
		j.stores[1].Before = failing(storetest.Put, stepName(1)+"/"+layout.ManifestName, err)
		testkit.Fails(t, j.start(1, 1, 1).Wait(), err)
		check(t, waiting.WaitAll(t.Context()))
		latestSeed(t, j.h, j.dir)
	}
}

func TestWaitAllSucceedsIfOnlyTheAnswerToTheCommitIsLost(t *testing.T) {
	hurry(t, 40*time.Millisecond)
	j := openJob(t, t.TempDir(), 1, 0)
	j.stores[0].After = func(op storetest.Op) error {
		if op == (storetest.Op{Kind: storetest.Put, Name: stepName(1) + "/" + layout.ManifestName}) {
			return syscall.EIO
		}
		return nil
	}
	j.save(1, 1)
	latestSeed(t, j.h, j.dir)
}

func TestPiecesThatMakeNoCheckpointAreNotCommitted(t *testing.T) {
	j, w := openJob(t, t.TempDir(), 2, 0), []safetensors.Tensor{random(1, "w", safetensors.U8, 6)}
	for words, byRank := range map[string][2][]Piece{
		"overlaps":             {{{Tensor: w[0]}}, {{Tensor: w[0]}}},
		"gap":                  {cutAll(t, w, 0, 0, 3), cutAll(t, w, 0, 1, 3)},
		"to be on every rank":  {nil, {{Tensor: w[0], Replicated: true}}},
		"different bytes":      {{{Tensor: w[0], Replicated: true}}, {{Tensor: random(2, "w", safetensors.U8, 6), Replicated: true}}},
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

// Ranks that finish together all try to commit, while the first to fail deletes the shards.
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
