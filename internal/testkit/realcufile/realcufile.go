// Package realcufile runs tests against NVIDIA's own libcufile, on a machine with no GPU.
//
// Each test gets a child process, because a process loads one libcufile for life.
package realcufile

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testkit"
)

const (
	prefixesEnv = "PENSTOCK_TEST_PREFIXES"
	childEnv    = "PENSTOCK_TEST_REAL_CUFILE"
	deadline    = time.Minute
)

//go:embed testdata/modules.c
var shimSource string

// Options describe the child.
type Options struct {
	Version string // of the conda install, such as "1.17"
	// NoModules makes /proc/modules look missing. Otherwise it looks empty, whatever the machine has.
	NoModules bool
	Env       []string // added last
}

// InChild reports whether this process was started by Run. A TestMain should install no double then.
func InChild() bool { return os.Getenv(childEnv) != "" }

// Root returns the folder that holds include and lib of one install, or ends the test.
func Root(tb testing.TB, version string) string {
	tb.Helper()
	prefixes := os.Getenv(prefixesEnv)
	if prefixes == "" {
		testkit.Lacks(tb, testkit.CuFile, "%s is not set", prefixesEnv)
	}
	headers, err := filepath.Glob(filepath.Join(prefixes, "cufile-"+version, "targets", "*", "include", "cufile.h"))
	if err != nil || len(headers) == 0 {
		testkit.Lacks(tb, testkit.CuFile, "%s has no cufile-%s", prefixes, version)
	}
	return filepath.Dir(filepath.Dir(headers[0]))
}

// Library returns the path of one install's libcufile, or ends the test.
func Library(tb testing.TB, version string) string {
	tb.Helper()
	return filepath.Join(Root(tb, version), "lib", "libcufile.so.0")
}

// Run starts the calling test again in a child, where PENSTOCK_CUFILE_LIBRARY names the real library
// and Run calls body. The child must pass, exit with status 0 and leave its working directory empty.
// Call it once per test or subtest.
func Run(t *testing.T, opts Options, body func(t *testing.T)) {
	t.Helper()
	if InChild() {
		body(t)
		return
	}
	env, workDir := Env(t, opts), t.TempDir()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(ctx, self, "-test.v", "-test.run="+pattern)
	cmd.Dir = workDir
	cmd.Env = append(env, childEnv+"=1")
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("child with cuFile %s: %v\n%s", opts.Version, errors.Join(err, ctx.Err()), out)
	case strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
		t.Skipf("the child skipped:\n%s", out) //nolint:forbidigo // the child went through Lacks, with this environment
	case !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("the child did not run the test:\n%s", out)
	}
	if left, err := os.ReadDir(workDir); err != nil || len(left) > 0 {
		t.Errorf("the child left %v in its working directory (%v)", left, err)
	}
}

// Env returns the environment in which a child loads the real library.
func Env(t *testing.T, opts Options) []string {
	t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "CUFILE_") })
	env = append(env, "PENSTOCK_CUFILE_LIBRARY="+Library(t, opts.Version), "PENSTOCK_CUDA_LIBRARY=",
		"GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"), // or each child idles for a second
		"LD_PRELOAD="+strings.TrimSpace(os.Getenv("LD_PRELOAD")+" "+buildShim(t, opts.NoModules)))
	return append(env, opts.Env...)
}

// MemoryDir returns a temporary folder on tmpfs, where cuFile 1.17 takes files without a udev record.
func MemoryDir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "penstock-") //nolint:usetesting // TempDir cannot be told where
	if err != nil {
		testkit.Lacks(tb, testkit.CuFile, "no tmpfs: %v", err)
	}
	tb.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			tb.Error(err)
		}
	})
	return dir
}

func buildShim(t *testing.T, noModules bool) string {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil {
		testkit.Lacks(t, testkit.CC, "%v", err)
	}
	standIn := os.DevNull
	if noModules {
		standIn = "" // fails with ENOENT
	}
	shim := filepath.Join(t.TempDir(), "modules.so")
	cmd := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", `-DSTAND_IN="`+standIn+`"`,
		"-o", shim, "-x", "c", "-", "-ldl")
	cmd.Stdin = strings.NewReader(shimSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("compile the shim: %v\n%s", err, out)
	}
	return shim
}
