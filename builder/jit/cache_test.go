//go:build linux && cgo

package jit_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/probe"
)

const fortyTwo = "src/answer.c=int answer = 42;"

func TestWhatTheKeyCovers(t *testing.T) {
	r := newRig(t, "src/answer.c=#include <inc/own.h>\n#include <far.h>\nint answer = OWN + FAR + FLAG;",
		"src/inc/own.h=#define OWN 1", "far #1/far.h=#define FAR 10")
	flags := []string{"-I" + r.dir + "/far #1", "-DFLAG=100"}
	r.op.Sources.CFlags = flags
	r.expect(111, 1)
	r.write("src/inc/own.h", "#define OWN 1")
	r.write("far #1/far.h", "#define FAR 10")
	r.write("src/.answer.c.swp", "")
	r.expect(111, 1)
	r.write("src/inc/own.h", "#define OWN 2")
	r.expect(112, 2)
	r.write("far #1/far.h", "#define FAR 20")
	r.expect(122, 3)
	flags[1] = "-DFLAG=200"
	r.expect(222, 4)
	r.write("cc", strings.TrimPrefix(spy, "cc=")+"\n# patched")
	r.expect(222, 5)

	flags[1] = "-DFLAG=300"
	r.write("after", `sleep 0.05; echo '#define FAR 30' >"$here/far #1/far.h"`)
	_ = r.expectError("far.h changed during the compile")
	r.must(os.Remove(r.dir + "/after"))
	r.expect(332, 7)
}

func TestEightProcessesCompileOnce(t *testing.T) {
	r := newRig(t, fortyTwo, "after=sleep 0.5") // long enough for the others to arrive
	var wg sync.WaitGroup
	for range 8 {
		cmd, output := r.start()
		wg.Go(func() {
			if err := cmd.Wait(); err != nil || output.String() != "42 <nil>\n" {
				t.Errorf("got %q, %v", output, err)
			}
		})
	}
	wg.Wait()
	r.expect(42, 1)
}

func TestAKilledBuildDoesNoHarm(t *testing.T) {
	r := newRig(t, fortyTwo, "stall")
	cmd, output := r.start()
	for began := time.Now(); r.compiles() == 0; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			_ = cmd.Process.Kill()
			t.Fatal("the compile never began: ", cmd.Wait(), output)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := answer(ctx, r.env, r.op); !errors.Is(err, context.DeadlineExceeded) || r.compiles() != 1 {
		t.Errorf("behind another build: %v after %d compiles", err, r.compiles())
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := builder.ClearCache(brief, probe.Host{Env: r.env}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("clearing under a build: %v", err)
	}
	r.must(cmd.Process.Kill())
	_ = cmd.Wait()
	staged := func() int {
		folders, _ := filepath.Glob(r.dir + "/the cache/*/partial-*")
		return len(folders)
	}
	before := staged()
	r.must(os.Remove(r.dir + "/stall"))
	r.expect(42, 2)
	if before != 1 || staged() != 0 {
		t.Errorf("%d staging folders after the kill and %d after the next build, want 1 and 0", before, staged())
	}
}

func TestTheCacheIsPrivate(t *testing.T) {
	r := newRig(t, fortyTwo)
	r.env = append(r.env, "PENSTOCK_CACHE_DIR=", "XDG_CACHE_HOME="+r.dir)
	r.expect(42, 1)
	cache := r.dir + "/penstock/ops"
	libraries, _ := filepath.Glob(cache + "/*/*.so")
	if len(libraries) != 1 {
		t.Fatalf("libraries: %q", libraries)
	}
	paths := []string{libraries[0], filepath.Dir(libraries[0]), cache, filepath.Dir(cache)}
	for _, path := range paths {
		info, err := os.Stat(path)
		r.must(err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		r.must(os.Chmod(path, 0o707))
		if err := r.expectError("not private: " + path + " "); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%v does not match fs.ErrPermission", err)
		}
		r.must(os.Chmod(path, 0o700))
	}
	r.expect(42, 1)
	if os.Geteuid() != 0 {
		testkit.Lacks(t, testkit.Root, "only root can give a folder away")
	}
	for _, path := range paths {
		r.must(os.Chown(path, 12345, -1))
		_ = r.expectError("belongs to user 12345")
		r.must(os.Chown(path, 0, -1))
	}
}

func TestTheCacheKeepsToItsLimit(t *testing.T) {
	r := newRig(t, "src/answer.c=int answer = N; char filler[400 << 10] = {1};", "the cache/notes.txt")
	r.env = append(r.env, "PENSTOCK_CACHE_LIMIT_MIB=1")
	host := probe.Host{Env: r.env}
	load := func(n int32, compiles int) {
		t.Helper()
		r.op.Sources.CFlags = []string{fmt.Sprint("-DN=", n)}
		r.expect(n, compiles)
	}
	holds := func(want int) []builder.CachedOutput {
		t.Helper()
		cache, err := builder.ReadCache(host)
		folders, _ := filepath.Glob(cache.Dir + "/answer-*")
		if err != nil || len(cache.Outputs) != want || len(folders) != want || cache.LimitBytes != 1<<20 {
			t.Fatalf("got %+v in %d folders, %v; want %d outputs", cache, len(folders), err, want)
		}
		return cache.Outputs
	}
	load(1, 1)
	load(2, 2)
	load(3, 3)
	for _, output := range holds(3) { // over the limit, but each may be about to be opened
		r.must(os.Chtimes(output.Path, time.Time{}, output.LastUsed.Add(-2*time.Hour)))
	}
	load(1, 3)
	load(4, 4)
	holds(2)
	load(1, 4)

	r.must(builder.ClearCache(t.Context(), host))
	holds(0)
	_, err := os.Stat(r.dir + "/the cache/notes.txt")
	r.must(err)
	r.env = append(r.env, "PENSTOCK_CACHE_LIMIT_MIB=2G")
	_ = r.expectError("PENSTOCK_CACHE_LIMIT_MIB=2G is no whole number")
}
