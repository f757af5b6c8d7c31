//go:build linux && cgo && !nocuda

package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
)

// Load works once in a process, so each case is a child. The value is its list of driver folders.
const loadChildEnv = "PENSTOCK_TEST_LOAD_FOLDERS"

func reportLoad(folders string) {
	d, err := cuda.LoadFrom(filepath.SplitList(folders)...)
	if err != nil {
		fmt.Printf("unsupported=%v: %v", errors.Is(err, errors.ErrUnsupported), err)
		return
	}
	fmt.Print("loaded ", d.Path())
}

func loadInChild(t *testing.T, env ...string) string {
	t.Helper()
	needDouble(t)
	loadDriver(t)
	self, err := os.Executable()
	ok(t, err)
	child := exec.CommandContext(t.Context(), self)
	// The race detector would sleep for a second at each exit.
	child.Env = append(append(os.Environ(), loadChildEnv+"=", cuda.LibraryEnv+"=", "GORACE=atexit_sleep_ms=0"), env...)
	out, err := child.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func expectLoad(t *testing.T, env []string, want ...string) {
	t.Helper()
	got := loadInChild(t, env...)
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("with %q: %q lacks %q", env, got, part)
		}
	}
}

func TestLoadSearch(t *testing.T) {
	double := cudadouble.Path()
	onPath := "LD_LIBRARY_PATH=" + filepath.Dir(double)
	expectLoad(t, []string{onPath}, "loaded "+double)
	expectLoad(t, []string{onPath, cuda.LibraryEnv + "=" + t.TempDir() + "/typo.so"}, "unsupported=true", cuda.LibraryEnv, "typo.so")
	expectLoad(t, []string{cuda.LibraryEnv + "=libc.so.6"}, "unsupported=true", "not a driver", "cuInit")
	expectLoad(t, []string{onPath, cudadouble.DevicesEnv + "=0"}, "unsupported=true", "cuInit: CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES")

	if strings.Contains(loadInChild(t), "no usable NVIDIA driver was found") { // not where a real one comes first
		expectLoad(t, nil, "unsupported=true", "libcuda.so.1", "Install the driver")
		expectLoad(t, []string{loadChildEnv + "=" + t.TempDir() + ":" + filepath.Dir(double)}, "loaded "+double)
	}
}

func TestLoadPassesOverALinkStub(t *testing.T) {
	for _, stub := range installed(t, "lib/stubs/libcuda.so") {
		// The stub has every real symbol, so this also shows that none of ours is misspelt.
		expectLoad(t, []string{cuda.LibraryEnv + "=" + stub}, "unsupported=true", "link stub")

		dir := t.TempDir()
		ok(t, os.Symlink(stub, filepath.Join(dir, "libcuda.so.1")))
		double := cudadouble.Path()
		expectLoad(t, []string{"LD_LIBRARY_PATH=" + dir, loadChildEnv + "=" + filepath.Dir(double)}, "loaded "+double)
	}
}

func TestLoadTellsABadDriverFromNone(t *testing.T) {
	old := t.TempDir() + "/libcuda.so.1"
	probetest.Library(t, old, "int cuInit(void) { return 0; }\nint cuDriverGetVersion(int *v) { *v = 11020; return 0; }")
	onPath := "LD_LIBRARY_PATH=" + filepath.Dir(old)
	expectLoad(t, []string{cuda.LibraryEnv + "=" + old}, "unsupported=true", cuda.ErrBadDriver.Error(), old+" is too old, being for CUDA 11.2", "Upgrade")
	expectLoad(t, []string{onPath, loadChildEnv + "=" + filepath.Dir(cudadouble.Path())}, "loaded ")
	ok(t, os.Truncate(old, 4096))
	expectLoad(t, []string{cuda.LibraryEnv + "=libcuda.so.1", onPath}, "unsupported=true", cuda.ErrBadDriver.Error(), old+" is truncated")
}
