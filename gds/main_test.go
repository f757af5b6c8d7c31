//go:build linux

package gds

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	check      = testkit.Check
	installErr error
	// host is the machine that the running test has made up, if any, for its handles.
	host sysinfo.Host
	// system is what the tests' handles call. A test may replace parts of it while it runs.
	system = hostio.Kernel()
)

// The same tests run on the doubles and, with PENSTOCK_TEST_GPU=1, on a real GPU.
func TestMain(m *testing.M) {
	if !cudadouble.RealGPU() {
		if installErr = cudadouble.Install(); installErr == nil && cufile.Built {
			installErr = cufiledouble.Install()
		}
	}
	os.Exit(m.Run())
}

// needGPU requires a GPU, real or not. With the double, the test fails if it leaks or misuses anything.
func needGPU(t *testing.T) {
	t.Helper()
	switch {
	case !cuda.Built:
		testkit.Lacks(t, testkit.CUDAOp, "it is left out of this build")
	case cudadouble.RealGPU():
		if _, err := cuda.Load(); err != nil {
			testkit.Lacks(t, testkit.GPU, "%v", err)
		}
		return
	case installErr != nil:
		cudadouble.Failed(t, installErr)
	}
	// The process initialises the driver once, so a fault that a test injected there would stand for every later test.
	_, err := cuda.Load()
	check(t, err)
	before := cudadouble.Live()
	t.Cleanup(func() {
		if after := cudadouble.Live(); after != before {
			t.Errorf("the test leaves %+v, and began with %+v", after, before)
		}
		for _, v := range cudadouble.Violations() {
			t.Errorf("misuse of the driver: %s", v)
		}
	})
}

func needRealGPU(t *testing.T) {
	t.Helper()
	if !cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.GPU, "this run is on the doubles")
	}
	needGPU(t)
}

func needDouble(t *testing.T) {
	t.Helper()
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "this run is on a real GPU")
	}
	needGPU(t)
}

// useCuFileDouble gives the test a machine on which cuFile has the given personality.
func useCuFileDouble(t *testing.T, p cufiledouble.Personality) {
	t.Helper()
	needDouble(t)
	if !cufile.Built {
		testkit.Lacks(t, testkit.GDSOp, "it is left out of this build")
	}
	cufiledouble.Use(t, p)
	root := t.TempDir()
	if p.NVFS {
		testkit.NeedDirectIO(t)
		dir := filepath.Join(root, "proc/driver/nvidia-fs")
		check(t, os.MkdirAll(dir, 0o755))
		check(t, os.WriteFile(filepath.Join(dir, "version"), []byte("2.26\n"), 0o644))
	}
	host = sysinfo.Host{Root: root}
	t.Cleanup(func() { host = sysinfo.Host{} })
}

// useMode prepares a machine on which mode works, and returns the path of an uncached, aligned transfer.
func useMode(t *testing.T, mode Mode) Path {
	t.Helper()
	switch {
	case mode == ModeStaged || mode == ModeAuto && cudadouble.RealGPU():
		needGPU(t)
		return PathStaged
	case mode == ModeCuFile && cudadouble.RealGPU():
		needGPU(t)
		h, err := New(Config{Mode: mode})
		if err == nil {
			_, err = h.Open(testkit.File(t, nil))
			check(t, h.Close())
		}
		if err != nil {
			testkit.Lacks(t, testkit.GPUCuFile, "%v", err)
		}
		return PathCompat
	case mode == ModeCuFile:
		useCuFileDouble(t, cufiledouble.CompatOnly)
		return PathCompat
	default:
		useCuFileDouble(t, cufiledouble.DirectOnly)
		return PathDirect
	}
}

func eachMode(t *testing.T, test func(t *testing.T, mode Mode, path Path)) {
	for _, mode := range []Mode{ModeStaged, ModeCuFile, ModeDirect, ModeAuto} {
		t.Run(mode.String(), func(t *testing.T) {
			path := useMode(t, mode)
			keepCuFileOpen(t, mode)
			test(t, mode, path)
		})
	}
}

// keepCuFileOpen saves each handle on a real GPU the second that a context and cuFile take to open.
func keepCuFileOpen(t *testing.T, mode Mode) {
	if cudadouble.RealGPU() && !keptOpen[mode] {
		_, err := New(Config{Mode: mode})
		check(t, err)
		keptOpen[mode] = true
	}
}

var keptOpen = map[Mode]bool{}

// small makes a few MiB take many blocks and turns of the staging buffers.
func small(mode Mode) Config {
	return Config{Mode: mode, IO: aio.Config{BlockSize: 256 * kib, Parallelism: 3}}
}

func handle(t *testing.T, cfg Config) *Handle {
	t.Helper()
	h, err := newOn(host, system, cfg)
	check(t, err)
	t.Cleanup(func() {
		if err := h.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
			t.Error(err)
		}
	})
	return h
}

func open(t *testing.T, h *Handle, name string) *File {
	t.Helper()
	f, err := h.OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	return f
}

// upload returns a buffer that holds data, and is freed when the test ends.
func upload(t *testing.T, h *Handle, data []byte) *Buffer {
	t.Helper()
	b, err := h.Alloc(int64(len(data)))
	check(t, err)
	t.Cleanup(func() {
		if err := b.Free(); err != nil && !errors.Is(err, fs.ErrClosed) {
			t.Error(err)
		}
	})
	check(t, b.CopyFrom(data))
	return b
}

func filler(n int) []byte { return bytes.Repeat([]byte{0xA5}, n) }

func slice(t *testing.T, b *Buffer, off, n int) *Buffer {
	t.Helper()
	view, err := b.Slice(int64(off), int64(n))
	check(t, err)
	return view
}

func holds(t *testing.T, b *Buffer, want []byte) {
	t.Helper()
	got := make([]byte, b.Len())
	check(t, b.CopyTo(got))
	testkit.SameBytes(t, "GPU memory", got, want)
}

// moves waits for r, which must move n bytes, all of them counted in its route.
func moves(t *testing.T, r *Request, n int) Route {
	t.Helper()
	got, err := r.Wait()
	check(t, err)
	route := r.Route()
	if sum := route.Direct + route.Compat + route.Unverified + route.Staged; got != int64(n) || sum != got {
		t.Fatalf("moved %d bytes by %+v, want %d", got, route, n)
	}
	return route
}

func fellBack(t *testing.T, r Route, reason aio.Reason) string {
	t.Helper()
	for _, f := range r.Fallbacks {
		if f.Reason == reason {
			return f.Detail
		}
	}
	t.Fatalf("no fallback %q in %+v", reason, r)
	return ""
}

var address = hostmem.Address

// yield gives other goroutines and the driver's threads a turn.
func yield() { time.Sleep(time.Millisecond) }

// inChild runs the test again in a new process with an empty working directory, which must stay empty,
// and reports whether this is that process.
func inChild(t *testing.T, env ...string) bool {
	t.Helper()
	if os.Getenv("PENSTOCK_TEST_CHILD") != "" {
		return true
	}
	self, err := os.Executable()
	check(t, err)
	child := exec.Command(self, "-test.run=^"+t.Name()+"$", "-test.timeout=25s", "-test.v")
	child.Dir, child.Env = t.TempDir(), append(append(os.Environ(), "PENSTOCK_TEST_CHILD=1"), env...)
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%.6000s", err, out)
	}
	if left, err := os.ReadDir(child.Dir); len(left) > 0 || err != nil {
		t.Errorf("the working directory holds %v (%v)", left, err)
	}
	return false
}
