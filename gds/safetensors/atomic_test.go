//go:build linux

package safetensors

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

const childEnv = "PENSTOCK_TEST_CHILD"

// child prepares to run one test again, with its orders in the environment.
func child(t *testing.T, test, orders string) *exec.Cmd {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "this test is slow and uses no GPU, so the run on the double covers it")
	}
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, "-test.run=^"+test+"$", "-test.timeout=60s")
	cmd.Env = append(os.Environ(), childEnv+"="+orders, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// generation has the same names and sizes for every seed, so that a mixture of shards would load.
func generation(seed uint64) []Tensor { return byteTensors(seed, 70*kib, 70*kib) }

// A scene is a folder that is about to be saved to.
type scene struct {
	side
	dir, from string
	limit     int64
	foreign   map[string][]byte
}

func (on side) stage(dir, from string, limit int64) scene {
	s := scene{on, dir, from, limit, map[string][]byte{
		"config.json": []byte("{}"), ".notes.tmp0": {1}, "model-00001-of-00009.penstock-mine.safetensors": {2},
	}}
	switch from {
	case "file":
		check(on, Save(on.Context(), on.host, dir, generation(1), nil))
	case "shards":
		check(on, Save(on.Context(), on.host, dir, generation(1), &SaveOptions{MaxShardBytes: 1}))
	case "foreign":
		foreignShards(on, dir, generation(1))
		for i := range 2 {
			s.foreign[foreignShard(i, 2)] = encode(on, generation(1)[i:i+1])
		}
	}
	for name, data := range s.foreign {
		put(on, dir, name, data)
	}
	return s
}

func (s scene) save(ctx context.Context, tensors []Tensor) error {
	return Save(ctx, s.host, s.dir, tensors, &SaveOptions{MaxShardBytes: s.limit})
}

// survives checks that the folder has one whole generation, which it returns (0 for none), and that the
// next save leaves nothing but itself and the foreign files.
func (s scene) survives() (seed uint64) {
	s.Helper()
	if m, err := Load(s.Context(), s.host, s.dir, nil); s.from != "nothing" || !errors.Is(err, fs.ErrNotExist) {
		check(s, err)
		if seed = 1; bytes.Equal(m.Tensors[0].Host, generation(2)[0].Host) {
			seed = 2
		}
		holds(s, m, generation(seed))
	}
	check(s, s.save(s.Context(), generation(3)))
	s.loads(s.dir, nil, generation(3))
	for name, data := range s.foreign {
		testkit.FileHolds(s, filepath.Join(s.dir, name), data)
	}
	// One of the foreign files looks like weights, so a single file gets an index too.
	if left := names(s, s.dir); len(left) != len(s.foreign)+2+int(s.limit) {
		s.Fatalf("after the next save the folder has %q", left)
	}
	return seed
}

func eachTransition(t *testing.T, test func(on side, from string, limit int64)) {
	for _, from := range []string{"nothing", "file", "shards", "foreign"} {
		for limit, to := range []string{"file", "shards"} {
			t.Run(from+" to "+to, func(t *testing.T) { test(side{T: t, host: hostHandle(t)}, from, int64(limit)) })
		}
	}
}

func TestFailureAtEveryStep(t *testing.T) {
	eachTransition(t, func(on side, from string, limit int64) {
		for at, steps := 1, 1; steps >= at-1; at++ {
			s := on.stage(on.TempDir(), from, limit)
			steps = 0
			failing := onStep(on.T, func(string, string) error {
				if steps++; steps == at {
					return syscall.EIO
				}
				return nil
			})
			err := s.save(failing, generation(2))
			if seed := s.survives(); err == nil && seed != 2 || err != nil && !errors.Is(err, syscall.EIO) || at <= 3 && (err == nil || seed == 2) {
				on.Fatalf("step %d: generation %d is left after %v", at, seed, err)
			}
		}
	})
}

// killOrders makes a child save generation 2 and die at a step; or, for step 0, save by turns for ever.
func killOrders(t *testing.T) bool {
	var at, steps int
	s := scene{side: side{T: t}}
	if n, _ := fmt.Sscanf(os.Getenv(childEnv), "%q %d %d", &s.dir, &s.limit, &at); n < 3 {
		return false
	}
	s.host = hostHandle(t)
	fatal := onStep(t, func(string, string) error {
		if steps++; steps == at {
			check(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
		return nil
	})
	fmt.Println("saving")
	check(t, s.save(fatal, generation(2)))
	for i := uint64(0); at == 0; i++ {
		s.limit = int64(min(i%3, 1))
		check(t, s.save(fatal, generation(1+i%2)))
	}
	return true
}

func wasKilled(cmd *exec.Cmd) bool {
	status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return ok && status.Signal() == syscall.SIGKILL
}

func TestKillAtEveryStep(t *testing.T) {
	if killOrders(t) {
		return
	}
	eachTransition(t, func(on side, from string, limit int64) {
		var left []uint64
		for killed := true; killed; {
			s := on.stage(on.TempDir(), from, limit)
			cmd := child(on.T, t.Name(), fmt.Sprintf("%q %d %d", s.dir, limit, len(left)+1))
			out, err := cmd.CombinedOutput()
			if killed = wasKilled(cmd); err != nil && !killed {
				on.Fatalf("%v\n%s", err, out)
			}
			left = append(left, s.survives())
		}
		if !slices.IsSorted(left) || left[0] == 2 || left[len(left)-1] != 2 {
			on.Errorf("the generations left, step by step, are %v", left)
		}
	})
}

func TestKillAtRandomMoments(t *testing.T) {
	if killOrders(t) {
		return
	}
	on, rng := side{T: t, host: hostHandle(t)}, rand.New(rand.NewPCG(9, 9))
	for i := range int64(16) {
		s := on.stage(t.TempDir(), "shards", i%2)
		cmd := child(t, t.Name(), fmt.Sprintf("%q %d 0", s.dir, s.limit))
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		_, _ = bufio.NewReader(out).ReadString('\n') // a child that ends early is caught below
		time.Sleep(time.Duration(rng.IntN(40_000)) * time.Microsecond)
		check(t, cmd.Process.Kill())
		if err := cmd.Wait(); !wasKilled(cmd) {
			t.Fatalf("the child ended by itself: %v", err)
		}
		s.survives()
	}
}

func TestFullDisk(t *testing.T) {
	mount := os.Getenv(childEnv)
	if mount == "" {
		cmd := child(t, t.Name(), t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // Go makes its mounts private
		if out, err := cmd.CombinedOutput(); errors.Is(err, fs.ErrPermission) || strings.Contains(string(out), "cannot mount") {
			testkit.Lacks(t, testkit.Root, "%v %s", err, out)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size=1m"); err != nil {
		t.Fatal("cannot mount: ", err)
	}
	eachTransition(t, func(on side, from string, limit int64) {
		// The room grows by a page at a time, so that the disk fills in each shard and in the index.
		for room := int64(0); ; room += 4 * kib {
			s := on.stage(filepath.Join(mount, "model"), from, limit)
			var disk syscall.Statfs_t
			check(on, syscall.Statfs(mount, &disk))
			ballast := put(on, mount, "ballast", make([]byte, int64(disk.Bavail)*disk.Bsize-room))
			before := names(on, s.dir)
			err := s.save(s.Context(), generation(2))
			if after := names(on, s.dir); err != nil && (!errors.Is(err, syscall.ENOSPC) || !slices.Equal(before, after)) {
				on.Fatalf("with %d bytes free: %v; the folder has %q", room, err, after)
			}
			check(on, os.Remove(ballast))
			if seed := s.survives(); (seed == 2) != (err == nil) || room == 0 && err == nil {
				on.Fatalf("with %d bytes free, generation %d is left after %v", room, seed, err)
			}
			if check(on, os.RemoveAll(s.dir)); err == nil {
				return
			}
		}
	})
}
