//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

func TestOpenNamesTheRanksThatDidNotCome(t *testing.T) {
	dir := t.TempDir()
	open := func(rank int) error {
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		_, err := Open(ctx, dir, Config{Rank: rank, World: 4})
		return err
	}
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
			ids[rank][i] = r.job.ID
			check(t, r.Close())
		}
		return nil
	}))
	if ids[0] != ids[1] {
		t.Errorf("the ranks were in the jobs %q", ids)
	}
}

// openAll opens a rank for each config, and closes those that succeed.
func openAll(t *testing.T, dir string, configs ...Config) []error {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	errs := make([]error, len(configs))
	check(t, together(len(configs), func(i int) error {
		var r *Run
		if r, errs[i] = Open(ctx, dir, configs[i]); r != nil {
			return r.Close()
		}
		return nil
	}))
	return errs
}

func TestRanksThatDisagreeAllFail(t *testing.T) {
	for words, other := range map[string]Config{
		"rank 1 is in a world of 3": {Rank: 1, World: 3}, "Keep 2": {Rank: 1, World: 2, Keep: 2}, "KeepEvery 9": {Rank: 1, World: 2, KeepEvery: 9},
	} {
		for _, err := range openAll(t, t.TempDir(), Config{World: 2}, other) {
			testkit.Fails(t, err, fs.ErrInvalid, words)
		}
	}
}

func TestASecondJobIsRefused(t *testing.T) {
	hurry(t, 20*time.Millisecond)
	first := openJob(t, t.TempDir(), 2, 0)
	pending := first.start(0, 1, 1)
	check(t, pending.Wait())
	for _, err := range openAll(t, first.dir, Config{World: 2}, Config{Rank: 1, World: 2}) {
		testkit.Fails(t, err, ErrBusy)
	}
	// Its rank 0 may exit before the others have saved.
	check(t, first.runs[0].Close())
	_, err := Open(soon(t), first.dir, Config{World: 1})
	testkit.Fails(t, err, ErrBusy, "rank 1 has not ended")
	check(t, Prune(t.Context(), first.dir, 1))
	check(t, errors.Join(first.start(1, 1, 1).Wait(), pending.WaitAll(t.Context())))
	first.runs = first.runs[1:]
	latestSeed(t, first.h, first.dir)
}

func TestRanksOfTwoLaunchersDoNotMeet(t *testing.T) {
	hurry(t, time.Second)
	dir := t.TempDir()
	stranger := make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		_, err := Open(ctx, dir, Config{Rank: 1, World: 2, Job: "other"})
		stranger <- err
	}()
	for { // until the stranger has the place of rank 1
		if leases, _ := filepath.Glob(filepath.Join(dir, ranksDir, "rank-1.*")); len(leases) > 0 {
			break
		}
		time.Sleep(time.Millisecond)
	}
	t.Setenv("TORCHELASTIC_RUN_ID", "ours")
	openJob(t, dir, 2, 0).save(1, 1)
	if stop(); <-stranger == nil {
		t.Error("the other job's rank has joined")
	}
}

func TestARankThatRestartsDuringOpenJoins(t *testing.T) {
	for _, late := range []bool{false, true} { // whether rank 0 has returned by then
		j := &job{TB: t, h: hostHandle(t), dir: t.TempDir(), runs: make([]*Run, 3)}
		var opening sync.WaitGroup
		open := func(rank int) {
			opening.Go(func() {
				var err error
				if j.runs[rank], err = Open(t.Context(), j.dir, Config{Rank: rank, World: 3}); err != nil {
					t.Error(err)
				}
			})
		}
		open(0)
		_, err := Open(through(t.Context(), &storetest.Faulty{After: func(op storetest.Op) error {
			if strings.HasSuffix(op.Name, string(ready)) {
				return storetest.ErrKilled
			}
			return nil
		}}), j.dir, Config{Rank: 1, World: 3})
		testkit.Fails(t, err, storetest.ErrKilled)
		if open(2); late {
			opening.Wait()
		}
		open(1)
		opening.Wait()
		j.save(1, 1)
		j.close()
	}
}

func TestAJobThatWasTakenForDeadHarmsNothing(t *testing.T) {
	dead := openJob(t, t.TempDir(), 2, 0)
	first := dead.start(0, 5, 1)
	check(t, first.Wait())
	for _, r := range dead.runs {
		r.lock.Unlock() // as when its machine is cut off for a while
	}
	again := openJob(t, dead.dir, 2, 0)
	check(t, again.start(1, 5, 2).Wait())
	testkit.Fails(t, dead.start(1, 5, 1).Wait(), ErrBusy)
	testkit.Fails(t, first.WaitAll(t.Context()), ErrBusy)
	_, err := Latest(t.Context(), dead.dir)
	testkit.Fails(t, err, fs.ErrNotExist)
	check(t, again.start(0, 5, 2).Wait())
	if seed := latestSeed(t, again.h, again.dir); seed != 2 || waste(t, dead.dir) != nil {
		t.Errorf("generation %d is the latest, and %q are left", seed, waste(t, dead.dir))
	}
}

func TestBetweenTwoNFSClients(t *testing.T) {
	first := fusemount.New(t, fusemount.Options{CachesLikeNFS: true})
	dirs := []string{first.Dir + "/run", first.Again().Dir + "/run"}
	for round := range int64(2) {
		for _, dir := range dirs { // so that each client has failed lookups to remember
			_, _ = Latest(t.Context(), dir)
		}
		j := openJobAt(t, Config{World: 2, Keep: 1}, dirs...)
		for i, step := range []int64{2 * round, 2*round + 1, 2*round + 1} {
			_, _ = Read(t.Context(), filepath.Join(dirs[i%2], stepName(step)))
			waiting := j.start(i%2, step, uint64(i))
			check(t, waiting.Wait())
			check(t, errors.Join(j.start(1-i%2, step, uint64(i)).Wait(), waiting.WaitAll(t.Context())))
			for _, dir := range dirs {
				if seed := latestSeed(t, j.h, dir); seed != uint64(i) {
					t.Errorf("%s has generation %d, want %d", dir, seed, i)
				}
			}
		}
		_, err := Open(soon(t), dirs[1], Config{World: 1})
		testkit.Fails(t, err, context.DeadlineExceeded)
		j.close()
	}
	has(t, first.Backing+"/run", 3)
}

func TestMountsThatLackSomething(t *testing.T) {
	for words, lacking := range map[string]fusemount.Options{"no rename": {NoRename: true}, "only in order": {WriteInOrder: true}} {
		_, err := Open(t.Context(), fusemount.New(t, lacking).Dir, Config{World: 1})
		testkit.Fails(t, err, errors.ErrUnsupported, words)
	}
}

func TestAURLIsNoFolderName(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, address := range []string{"gs://bucket/run", "hf://owner/run"} {
		_, openErr := Open(t.Context(), address, Config{World: 1})
		_, latestErr := Latest(t.Context(), address)
		for _, err := range []error{openErr, latestErr, Prune(t.Context(), address, 1), safetensors.Save(t.Context(), hostHandle(t), address, nil, nil)} {
			if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrNotExist) || names(t, ".") != nil {
				t.Errorf("%s: %v; the working folder has %q", address, err, names(t, "."))
			}
		}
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
	_, flatErr := Flat(c.Tensors[0], 1, 1<<40, safetensors.Data{})
	bias := Piece{Tensor: random(1, "bias", safetensors.U8, 2)}
	for i, err := range []error{
		open(none, j.dir, Config{World: 1}), open(ctx, "", Config{World: 1}), open(ctx, j.dir, Config{}), open(ctx, j.dir, Config{Rank: 1, World: 1}),
		open(ctx, j.dir, Config{World: 1, Keep: -1}), Prune(ctx, j.dir, 0), latestErr, cutErr,
		Save(none, j.h, r, 2, nil, nil), Save(ctx, j.h, nil, 2, nil, nil), Save(ctx, j.h, r, -1, nil, nil), Save(ctx, j.h, r, 2, []Piece{bias, bias}, nil),
		Save(ctx, j.h, r, 2, nil, &SaveOptions{State: State{"large": make([]byte, 16<<20)}}),
		Save(ctx, j.h, r, 2, []Piece{{Tensor: bias.Tensor, Replicated: true, Group: []int{1}}}, nil), flatErr,
		load(nil), load(c, Piece{Tensor: random(1, "absent", safetensors.U8)}),
		load(c, Piece{Tensor: random(1, "bias", safetensors.I8, 2)}), load(c, Piece{Tensor: random(1, "bias", safetensors.U8, 1)}),
	} {
		if !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	j.close()
	testkit.Fails(t, Save(ctx, j.h, r, 2, nil, nil), fs.ErrClosed)
}

func TestARankDoesNotJoinADeadJobWhoseLeadIsBeingTakenOver(t *testing.T) {
	dir := t.TempDir()
	old := openJob(t, dir, 2, 0)
	old.close()
	s, err := openSite(t.Context(), dir)
	check(t, err)
	dead, err := s.readJob(t.Context())
	check(t, err)
	check(t, s.Delete(t.Context(), note{1, dead.ID, joined}.name())) // as if rank 1 was killed during Open

	// The new rank 0 has its lock, and is slow to delete the old note.
	lead := &Run{site: s, cfg: Config{World: 2}}
	earlier, err := lead.takeRank(t.Context())
	check(t, err)
	defer lead.leave()
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	led := make(chan error)
	time.AfterFunc(50*time.Millisecond, func() { led <- lead.lead(ctx, earlier) })
	follower, err := Open(ctx, dir, Config{Rank: 1, World: 2})
	check(t, errors.Join(err, <-led))
	if follower.job.ID != lead.job.ID {
		t.Errorf("rank 1 is in the job %s, and rank 0 in %s", follower.job.ID, lead.job.ID)
	}
	check(t, follower.Close())
}
