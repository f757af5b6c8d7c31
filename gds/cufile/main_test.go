//go:build linux && cgo && !nogds && !nocuda

package cufile_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/cufile"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	childEnv = "PENSTOCK_TEST_CHILD"
)

var (
	check, fails = testkit.Check, testkit.Fails
	installErr   error
	keptOpen     *cufile.Driver // on a real GPU, where opening takes a second
)

func TestMain(m *testing.M) {
	if !cudadouble.RealGPU() && !realcufile.InChild() {
		installErr = errors.Join(cudadouble.Install(), cufiledouble.Install())
	}
	os.Exit(m.Run())
}

// useDoubles fails the test if it leaks or misuses anything.
func useDoubles(t *testing.T) {
	t.Helper()
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "this run is on a real GPU")
	}
	if installErr != nil {
		cudadouble.Failed(t, installErr)
	}
	cufiledouble.Use(t, cufiledouble.CompatOnly)
	held := cudadouble.Live()
	t.Cleanup(func() {
		if now, misuse := cudadouble.Live(), cudadouble.Violations(); now != held || len(misuse) > 0 {
			t.Errorf("CUDA holds %+v, and held %+v. Misuse: %q", now, held, misuse)
		}
	})
}

// A rig is an open driver with a way to make files and memory for it.
type rig struct {
	*cufile.Driver
	h        *gds.Handle // nil without a GPU
	onDevice bool
}

// newRig is on the doubles or on the real GPU, or in a child of realcufile on no GPU.
func newRig(t *testing.T) *rig {
	t.Helper()
	r, device := &rig{onDevice: !realcufile.InChild()}, 0
	var err error
	switch {
	case realcufile.InChild():
		device = cufile.NoDevice
	case !cudadouble.RealGPU():
		useDoubles(t)
	case keptOpen == nil:
		if keptOpen, err = cufile.Open(0); err != nil {
			testkit.Lacks(t, testkit.GPU, "%v", err)
		}
	}
	if r.onDevice {
		r.h, err = gds.New(gds.Config{Mode: gds.ModeStaged, StagingBytes: mib})
		check(t, err)
		atEnd(t, r.h.Close)
	}
	r.Driver, err = cufile.Open(device)
	check(t, err)
	atEnd(t, r.Close)
	return r
}

func atEnd(t *testing.T, release func() error) {
	t.Cleanup(func() {
		if err := release(); err != nil && !errors.Is(err, fs.ErrClosed) {
			t.Error(err)
		}
	})
}

// everywhere runs test on both kinds of memory, and on the real library without a GPU.
func everywhere(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("device", func(t *testing.T) { test(t, newRig(t)) })
	t.Run("host", func(t *testing.T) {
		r := newRig(t)
		r.onDevice = false
		test(t, r)
	})
	t.Run("1.17", func(t *testing.T) {
		realcufile.Run(t, realcufile.Options{Version: "1.17"}, func(t *testing.T) { test(t, newRig(t)) })
	})
}

func (r *rig) file(t *testing.T, data []byte) (*cufile.File, *os.File) {
	t.Helper()
	dir, flag := t.TempDir(), os.O_RDWR
	if realcufile.InChild() {
		dir = realcufile.MemoryDir(t)
	} else if cudadouble.RealGPU() {
		flag |= syscall.O_DIRECT
	}
	name := filepath.Join(dir, "data")
	check(t, os.WriteFile(name, data, 0o600))
	theirs, err := os.OpenFile(name, flag, 0)
	check(t, err)
	atEnd(t, theirs.Close)
	f, err := r.RegisterFile(theirs)
	if err != nil && cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.GPUCuFile, "%v", err)
	}
	check(t, err)
	return f, theirs
}

// memory is on the device if it has a buffer.
type memory struct {
	buf  *gds.Buffer
	host []byte
}

func (r *rig) memory(t *testing.T, data []byte) memory {
	t.Helper()
	m := memory{host: hostmem.Aligned(len(data))}
	copy(m.host, data)
	if r.onDevice {
		var err error
		m.buf, err = r.h.Alloc(int64(len(data)))
		check(t, err)
		atEnd(t, m.buf.Free)
		check(t, m.buf.CopyFrom(data))
	}
	return m
}

func (m memory) part(t *testing.T, off, n int) cufile.Memory {
	t.Helper()
	if m.buf == nil {
		return cufile.Host(m.host[off : off+n])
	}
	view, err := m.buf.Slice(int64(off), int64(n))
	check(t, err)
	return cufile.Device(view)
}

func (m memory) all(t *testing.T) cufile.Memory { return m.part(t, 0, len(m.host)) }

func (m memory) holds(t *testing.T, want []byte) {
	t.Helper()
	if m.buf != nil {
		check(t, m.buf.CopyTo(m.host))
	}
	testkit.SameBytes(t, "memory", m.host, want)
}

// drain collects n entries, which must all succeed, and returns their bytes.
func drain(t *testing.T, b *cufile.Batch, n int) (total int64) {
	t.Helper()
	events, err := b.Status(n, 5*time.Second)
	check(t, err)
	seen := map[int]bool{}
	for _, e := range events {
		check(t, e.Err)
		seen[e.Index], total = true, total+e.Bytes
	}
	if len(events) != n || len(seen) != n {
		t.Fatalf("want %d distinct events: %+v", n, events)
	}
	return total
}

// inChild runs the test again in a process in which cuFile has never been opened, and says if this is it.
func inChild(t *testing.T, env ...string) bool {
	t.Helper()
	if os.Getenv(childEnv) != "" {
		return true
	}
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, "-test.v", "-test.timeout=20s", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Dir = append(append(os.Environ(), env...), childEnv+"=1"), t.TempDir()
	out, err := cmd.CombinedOutput()
	t.Logf("%.8000s", out)
	check(t, err)
	if left, _ := os.ReadDir(cmd.Dir); len(left) > 0 {
		t.Errorf("left in the working directory: %v", left)
	}
	return false
}
