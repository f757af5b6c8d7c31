//go:build linux

package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/storage"
)

const (
	ordersVariable = "PENSTOCK_TEST_CHILD"
	killedWorld    = 2
)

// orders have a process run some of the ranks, and die before its nth change to a folder.
type orders struct {
	Dir    string
	Ranks  []int
	DieAt  int64
	Commit bool // it waits for the other ranks before each save, so that the commit and the pruning fall to it
}

// train saves step 2, which prunes step 1, and then replaces step 2.
func (o orders) train(ctx context.Context, t *testing.T, h *aio.Handle) error {
	return together(len(o.Ranks), func(i int) error {
		r, err := Open(ctx, o.Dir, Config{Rank: o.Ranks[i], World: killedWorld, Keep: 1})
		if err != nil {
			return err
		}
		for seed := uint64(2); seed <= 3 && err == nil; seed++ {
			for waiting := o.Commit; waiting; time.Sleep(time.Millisecond) {
				reports, _ := filepath.Glob(filepath.Join(o.Dir, workDir, savePrefix+"*", "*.json"))
				waiting = len(reports) == 0
			}
			err = startGeneration(ctx, t, h, r, 2, seed).WaitAll(ctx)
		}
		return errors.Join(err, r.Close())
	})
}

func (o orders) obey(t *testing.T) {
	var steps atomic.Int64
	fatal := func(what, _ string) error {
		if what != "sync" && steps.Add(1) >= o.DieAt {
			check(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
		return nil
	}
	openStore = func(_ context.Context, dir string) (storage.Store, error) {
		f, err := storage.OpenFolder(dir)
		f.Disk.Before = fatal
		return f, err
	}
	check(t, o.train(t.Context(), t, hostHandle(t)))
}

// runBeside starts the process, runs the other ranks here until it ends, and reports whether it was killed.
func (o orders) runBeside(t *testing.T, h *aio.Handle, others []int) (killed bool) {
	text, err := json.Marshal(o)
	check(t, err)
	cmd := exec.Command(os.Args[0], "-test.run=^TestKillAtEveryStep$", "-test.timeout=60s")
	cmd.Env = append(os.Environ(), ordersVariable+"="+string(text))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- orders{Dir: o.Dir, Ranks: others}.train(ctx, t, h) }()
	out, err := cmd.CombinedOutput()
	stop()
	if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
		t.Fatalf("the other ranks: %v", err)
	}
	if killed = cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; err != nil && !killed {
		t.Fatalf("%v\n%s", err, out)
	}
	return killed
}

func TestKillAtEveryStep(t *testing.T) {
	var given orders
	if json.Unmarshal([]byte(os.Getenv(ordersVariable)), &given) == nil {
		given.obey(t)
		return
	}
	needTime(t)
	h, first := hostHandle(t), t.TempDir()
	j := openJob(t, first, killedWorld, 0)
	j.save(1, 1)
	j.close()
	for _, c := range []struct{ victims, others []int }{{[]int{0}, []int{1}}, {[]int{1}, []int{0}}, {[]int{0, 1}, nil}} {
		t.Run(fmt.Sprint("ranks ", c.victims), func(t *testing.T) {
			var left []uint64
			for killed := true; killed; {
				dir := quickDir(t)
				check(t, os.CopyFS(dir, os.DirFS(first)))
				killed = orders{dir, c.victims, int64(len(left) + 1), c.others != nil}.runBeside(t, h, c.others)
				left = append(left, latestSeed(t, h, dir))

				restarted := openJob(t, dir, killedWorld, 1)
				restarted.save(2, 4)
				restarted.close()
				waste := waste(t, dir)
				if seed, all := latestSeed(t, h, dir), names(t, dir); seed != 4 || len(all) != 2 || len(waste) > 0 {
					t.Fatalf("after a kill at step %d, the next job left generation %d, %q and %q", len(left), seed, all, waste)
				}
			}
			if left[0] != 1 || !slices.Contains(left, 2) || left[len(left)-1] != 3 {
				t.Errorf("the generations left, step by step, are %v", left)
			}
		})
	}
}
