//go:build linux

package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

func (j *job) saveAll(steps ...int64) *job {
	j.Helper()
	for _, step := range steps {
		j.save(step, uint64(step%256))
	}
	return j
}

func (j *job) damage(t *testing.T, step int64) {
	spoil(t, filepath.Join(j.dir, stepName(step), shardName(0)), 999)
}

func TestKeepingTheLastAndTheMilestones(t *testing.T) {
	j := openJobAt(t, Config{World: 2, Keep: 2, KeepEvery: 20}, t.TempDir()).saveAll(10, 20, 30, 40, 50, 55)
	has(t, j.dir, 20, 40, 50, 55)
	j.close()
	check(t, Prune(t.Context(), j.dir, 1))
	has(t, j.dir, 20, 40, 55)
}

func TestRetentionDeletesOnlyWhatThisRunWrote(t *testing.T) {
	base, dir := openJob(t, t.TempDir(), 1, 0).saveAll(1, 9), t.TempDir()
	check(t, os.Symlink(filepath.Join(base.dir, stepName(1)), filepath.Join(dir, stepName(1))))
	check(t, os.CopyFS(filepath.Join(dir, stepName(2)), os.DirFS(filepath.Join(base.dir, stepName(9)))))
	j := openJob(t, dir, 1, 1).saveAll(3)
	own := filepath.Join(dir, stepName(3), "shard-00001.safetensors")
	check(t, os.WriteFile(own, []byte("mine"), 0o644))
	j.saveAll(4, 5).close()
	check(t, Prune(t.Context(), dir, 1))
	has(t, dir, 1, 2, 3, 5)
	if testkit.FileHolds(t, own, []byte("mine")); len(names(t, filepath.Dir(own))) != 1 {
		t.Errorf("step 3 has %q", names(t, filepath.Dir(own)))
	}
	for _, step := range []int64{1, 2} {
		_, err := Read(t.Context(), filepath.Join(dir, stepName(step)))
		check(t, err)
	}
}

func TestPruneFindsDamageThatNoLoadHasSeen(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 0).saveAll(1, 2, 3, 4)
	j.damage(t, 3)
	j.damage(t, 4)
	check(t, Prune(t.Context(), j.dir, 1))
	has(t, j.dir, 2, 3, 4)
}

func TestAStepThatALoadFoundDamagedIsNotOneOfThoseKept(t *testing.T) {
	j := openJob(t, t.TempDir(), 2, 2).saveAll(1, 2)
	j.damage(t, 2)
	c, err := Read(t.Context(), filepath.Join(j.dir, stepName(2)))
	check(t, err)
	_, err = Load(t.Context(), j.h, c, cutAll(t, generation(2), 0, 0, 1), nil)
	testkit.Fails(t, err, safetensors.ErrChecksum)
	has(t, j.saveAll(3).dir, 1, 3)
}

func TestGoingBackStartsANewLine(t *testing.T) {
	old := openJob(t, t.TempDir(), 2, 0).saveAll(10, 30, 40, 50)
	old.close()
	j := openJob(t, old.dir, 2, 3)
	// Until the new line has a step, the one that it has resumed from stays, and the old line is the latest.
	first := j.start(0, 20, 20)
	check(t, first.Wait())
	if has(t, j.dir, 10, 20, 30, 40, 50); latestSeed(t, j.h, j.dir) != 50 {
		t.Error("the old line has been left too soon")
	}
	check(t, j.start(1, 20, 20).Wait())
	steps, err := Steps(t.Context(), j.dir)
	at := func(n int64) string { return filepath.Join(j.dir, stepName(n)) }
	if want := []Step{{20, at(20), false}, {10, at(10), false}, {50, at(50), true}}; !slices.Equal(steps, want) || latestSeed(t, j.h, j.dir) != 20 {
		t.Errorf("the steps are %v (%v), want %v", steps, err, want)
	}
	if j.save(50, 5); latestSeed(t, j.h, j.dir) != 5 {
		t.Error("a step that was abandoned and is saved again is not the latest")
	}
	// A job can also go back without a restart.
	if has(t, j.saveAll(25, 26).dir, 20, 25, 26); latestSeed(t, j.h, j.dir) != 26 {
		t.Error("the new line is not the latest")
	}
}

func TestNoSaveBeginsWithMoreStepsThanAreKept(t *testing.T) {
	killed := openJob(t, t.TempDir(), 3, 0).saveAll(1, 2, 3)
	killed.close()
	j := openJob(t, killed.dir, 3, 2)
	for _, s := range j.stores {
		s.Before = func(op storetest.Op) error {
			if steps, _ := Steps(t.Context(), j.dir); op.Kind == storetest.Create && len(steps) > 2 {
				return syscall.ENOSPC
			}
			return nil
		}
	}
	check(t, together(3, func(rank int) error {
		for step := int64(4); step < 10; step++ {
			if err := j.start(rank, step, 1).WaitAll(t.Context()); err != nil {
				return err
			}
		}
		return nil
	}))
}
