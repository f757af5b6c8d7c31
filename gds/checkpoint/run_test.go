//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestOpenNamesTheRanksThatDidNotCome(t *testing.T) {
	dir := t.TempDir()
	open := func(rank int) error {
		_, err := Open(soon(t), dir, Config{Rank: rank, World: 4})
		return err
	}
	testkit.Fails(t, open(2), context.DeadlineExceeded, "ranks 0, 1, 3 of 4")
	// What a whole job left does not stand in for anyone.
	openJob(t, dir, 4, 0).close()
	testkit.Fails(t, open(2), context.DeadlineExceeded, "rank 0 of 4")
	testkit.Fails(t, open(0), context.DeadlineExceeded, "ranks 1, 2, 3 of 4")
}

func TestRanksMeetAgainAtOnce(t *testing.T) {
	dir, ids := t.TempDir(), [2][8]string{}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	check(t, together(2, func(rank int) error {
		for i := range ids[rank] {
			r, err := Open(ctx, dir, Config{Rank: rank, World: 2})
			if err != nil {
				return err
			}
			ids[rank][i] = r.job.Begin("any").Record.Job
			check(t, r.Close())
		}
		return nil
	}))
	if ids[0] != ids[1] {
		t.Errorf("the ranks were in the jobs %q", ids)
	}
}

func TestAStepThatIsSavedAgainStaysPrivate(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0)
	j.save(1, 1)
	step := filepath.Join(j.dir, stepName(1))
	check(t, errors.Join(os.Chmod(step, 0o700), os.Chmod(filepath.Join(step, record.ShardName(0)), 0o600)))
	j.save(1, 2)
	for name, want := range map[string]fs.FileMode{".": 0o700, record.ShardName(1): 0o600} {
		if info, err := os.Stat(filepath.Join(step, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestRanksThatDisagree(t *testing.T) {
	for words, other := range map[string]Config{"rank 1 is in a world of 3": {Rank: 1, World: 3}, "has come as rank 0": {Rank: 0, World: 2}} {
		ctx, stop := context.WithCancel(t.Context())
		dir, both := t.TempDir(), []Config{{Rank: 0, World: 2}, other}
		testkit.Fails(t, together(2, func(i int) error {
			defer stop()
			_, err := Open(ctx, dir, both[i])
			return err
		}), fs.ErrInvalid, words)
	}
}

func TestACheckpointExistsOnlyWithEveryPart(t *testing.T) {
	j := openJob(t, t.TempDir(), 4, 0)
	first, third := j.start(0, 5, 1), j.start(2, 5, 1)
	check(t, errors.Join(first.Wait(), third.Wait()))
	testkit.Fails(t, third.WaitAll(soon(t)), context.DeadlineExceeded, "step 5", "ranks 1, 3 of 4")
	_, err := Latest(t.Context(), j.dir)
	testkit.Fails(t, err, fs.ErrNotExist)
	_, err = safetensors.Inspect(glob(t, j.dir, "draft-*")[0])
	testkit.Fails(t, err, fs.ErrNotExist, "incomplete", "ranks 1, 3")

	// Nobody has to wait for the others.
	check(t, errors.Join(j.start(3, 5, 1).Wait(), j.start(1, 5, 1).Wait()))
	latestSeed(t, j.h, j.dir)
	check(t, third.WaitAll(t.Context()))
}

func TestARestartedJobNeverMixesWithTheDeadOne(t *testing.T) {
	dead := openJob(t, t.TempDir(), 2, 0)
	check(t, dead.start(0, 5, 1).Wait())
	again := openJob(t, dead.dir, 2, 0) // while the first still holds on, as a rank that hangs does
	check(t, again.start(1, 5, 2).Wait())
	_, err := Latest(t.Context(), dead.dir)
	testkit.Fails(t, err, fs.ErrNotExist)
	check(t, again.start(0, 5, 2).Wait())
	if seed := latestSeed(t, again.h, again.dir); seed != 2 || len(glob(t, dead.dir, "draft-*")) != 1 {
		t.Errorf("generation %d is the latest, and the drafts are %q", seed, glob(t, dead.dir, "draft-*"))
	}
	dead.close()
	if check(t, Prune(t.Context(), dead.dir, 1)); len(glob(t, dead.dir, "draft-*")) > 0 {
		t.Error("the dead job's draft stays")
	}
}

func TestAReplicatedTensorIsStoredOnce(t *testing.T) {
	j := openJob(t, t.TempDir(), 3, 0)
	var pieces []Piece
	for _, name := range strings.Fields("a b c d e f g h i j k l") {
		pieces = append(pieces, Piece{Tensor: random(1, name, safetensors.U8, 9), Replicated: true})
	}
	check(t, together(3, func(rank int) error { return Save(t.Context(), j.h, j.runs[rank], 1, pieces, nil) }))
	contents, err := safetensors.Inspect(filepath.Join(j.dir, stepName(1)))
	check(t, err)
	files := map[string]bool{}
	for _, e := range contents.Tensors {
		files[e.File] = e.Offset > 0
	}
	if len(contents.Tensors) != 12 || len(files) != 3 || files[filepath.Join(j.dir, stepName(1))] {
		t.Errorf("the tensors are %+v", contents.Tensors)
	}
}

func TestKeepingTheLast(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 2)
	has := func(steps ...int64) {
		t.Helper()
		want := []string{workFolder}
		for _, n := range steps {
			want = append(want, stepName(n))
		}
		if got := names(t, j.dir); !slices.Equal(got, want) {
			t.Fatalf("the run has %q, want %q", got, want)
		}
	}
	check(t, os.MkdirAll(filepath.Join(j.dir, stepName(1), "somebody's"), 0o755))
	check(t, j.start(0, 15, 9).Wait())
	for _, step := range []int64{10, 20, 30} {
		j.save(step, uint64(step))
	}
	has(1, 20, 30)
	// The one that was being written completes, and is not pruned by its own save.
	check(t, j.start(1, 15, 9).WaitAll(t.Context()))
	has(1, 15, 20, 30)
	// Those that are not complete do not count.
	for _, step := range []int64{20, 30} {
		check(t, os.Remove(filepath.Join(j.dir, stepName(step), "shard-00002-model-00001-of-00001.safetensors")))
	}
	check(t, Prune(t.Context(), j.dir, 1))
	has(1, 15, 20, 30)
	if seed := latestSeed(t, j.h, j.dir); seed != 9 {
		t.Errorf("generation %d is the latest", seed)
	}
	j.save(40, 4)
	check(t, Prune(t.Context(), j.dir, 1))
	has(1, 40)
	testkit.Fails(t, j.start(0, 1, 1).Wait(), fs.ErrExist, "no checkpoint of Penstock's")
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
	held := commit.WithFS(t.Context(), commit.FS{Before: func(string, string) error { <-gate; return nil }})
	state := State{"seed": {1}, "rank": {0}}
	s := StartSave(held, h, j.runs[0], 1, pieces, &SaveOptions{Snapshot: snapshot, State: state})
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

func TestOnMountsWithAServer(t *testing.T) {
	j := openJob(t, fusemount.New(t, fusemount.Options{}).Dir, 2, 1)
	j.save(1, 1)
	check(t, j.start(0, 2, 2).Wait())
	j.close()
	// No lock can tell that the job is not alive on other machines.
	if check(t, Prune(t.Context(), j.dir, 1)); len(glob(t, j.dir, "draft-*")) != 1 {
		t.Error("the draft was deleted")
	}
	long := time.Now().Add(-2 * commit.AbandonedAfter)
	for _, name := range append(glob(t, j.dir, "draft-*/*"), glob(t, j.dir, "*")...) {
		check(t, os.Chtimes(name, long, long))
	}
	if check(t, Prune(t.Context(), j.dir, 1)); len(glob(t, j.dir, "draft-*"))+len(glob(t, j.dir, "job-*")) > 0 {
		t.Errorf("%q stay", glob(t, j.dir, "*"))
	}
	latestSeed(t, j.h, j.dir)
	for words, lacking := range map[string]fusemount.Options{"no rename": {NoRename: true}, "only in order": {WriteInOrder: true}} {
		_, err := Open(t.Context(), fusemount.New(t, lacking).Dir, Config{World: 1})
		testkit.Fails(t, err, errors.ErrUnsupported, words)
	}
}

func TestBadArguments(t *testing.T) {
	j := openJob(t, t.TempDir(), 1, 0)
	j.save(1, 1)
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	var none context.Context
	ctx, r := t.Context(), j.runs[0]
	open := func(ctx context.Context, dir string, cfg Config) error { _, err := Open(ctx, dir, cfg); return err }
	load := func(c *Checkpoint, pieces ...Piece) error { _, err := Load(ctx, j.h, c, pieces, nil); return err }
	_, latestErr := Latest(none, j.dir)
	_, cutErr := Cut(c.Tensors[0], 0, 2, 2)
	bias := Piece{Tensor: random(1, "bias", safetensors.U8, 2)}
	for i, err := range []error{
		open(none, j.dir, Config{World: 1}), open(ctx, "", Config{World: 1}), open(ctx, j.dir, Config{}), open(ctx, j.dir, Config{Rank: 1, World: 1}),
		open(ctx, j.dir, Config{World: 1, Keep: -1}), Prune(ctx, j.dir, 0), latestErr, cutErr,
		Save(none, j.h, r, 2, nil, nil), Save(ctx, j.h, nil, 2, nil, nil), Save(ctx, j.h, r, -1, nil, nil), Save(ctx, j.h, r, 2, []Piece{bias, bias}, nil),
		Save(ctx, j.h, r, 2, nil, &SaveOptions{State: State{"large": make([]byte, 16<<20)}}),
		load(nil), load(c, bias, bias), load(c, Piece{Tensor: random(1, "absent", safetensors.U8)}),
		load(c, Piece{Tensor: random(1, "bias", safetensors.I8, 2)}), load(c, Piece{Tensor: random(1, "bias", safetensors.U8, 1)}),
	} {
		if !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	j.save(1, 2)
	if err := load(c, bias); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("with the state of one save, the tensors of another gave %v", err)
	}
	j.close()
	testkit.Fails(t, Save(ctx, j.h, r, 2, nil, nil), fs.ErrClosed)
}
