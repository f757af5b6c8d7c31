//go:build linux && cgo && !nocuda

package cuda_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

var errInstall error

func TestMain(m *testing.M) {
	if folders, ok := os.LookupEnv(loadChildEnv); ok {
		reportLoad(folders)
		return
	}
	if !cudadouble.RealGPU() {
		errInstall = cudadouble.Install()
	}
	m.Run()
}

// loadDriver gives the real driver or the double. With the double, a leak or misuse fails the test.
func loadDriver(t *testing.T) cuda.Driver {
	t.Helper()
	if errors.Is(errInstall, errors.ErrUnsupported) {
		testkit.Lacks(t, testkit.CC, "%v", errInstall)
	}
	ok(t, errInstall)
	d, err := cuda.Load()
	if cudadouble.RealGPU() {
		if err != nil {
			testkit.Lacks(t, testkit.GPU, "%v", err)
		}
		return d
	}
	ok(t, err)
	before := cudadouble.Live()
	t.Cleanup(func() {
		if after, misuse := cudadouble.Live(), cudadouble.Violations(); after != before || len(misuse) > 0 {
			t.Errorf("held %+v before and %+v after; misuse: %q", before, after, misuse)
		}
	})
	return d
}

func needDouble(t *testing.T) {
	t.Helper()
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "this run is on a real GPU")
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// A rig makes things in one context, and releases them when the test ends.
type rig struct {
	cuda.Context
	t      *testing.T
	driver cuda.Driver
}

func newRig(t *testing.T, device cuda.Device) rig {
	t.Helper()
	d := loadDriver(t)
	c, err := d.Retain(device)
	ok(t, err)
	t.Cleanup(func() { ok(t, c.Release()) })
	return rig{c, t, d}
}

func (r rig) alloc(n int64) cuda.DevicePtr {
	r.t.Helper()
	ptr, err := r.Alloc(n)
	ok(r.t, err)
	r.t.Cleanup(func() { ok(r.t, r.Free(ptr)) })
	return ptr
}

func (r rig) pinned(n int) []byte {
	r.t.Helper()
	p, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	ok(r.t, err)
	ok(r.t, r.HostRegister(p))
	r.t.Cleanup(func() { ok(r.t, errors.Join(r.HostUnregister(p), unix.Munmap(p))) })
	return p
}

func (r rig) stream() cuda.Stream {
	r.t.Helper()
	s, err := r.NewStream()
	ok(r.t, err)
	r.t.Cleanup(func() { ok(r.t, r.DestroyStream(s)) })
	return s
}

func (r rig) event() cuda.Event {
	r.t.Helper()
	e, err := r.NewEvent()
	ok(r.t, err)
	r.t.Cleanup(func() { ok(r.t, r.DestroyEvent(e)) })
	return e
}

func (r rig) gate(hold bool) *cuda.Gate {
	r.t.Helper()
	g, err := cuda.NewGate(hold)
	ok(r.t, err)
	r.t.Cleanup(g.Free)
	return g
}

func (r rig) read(ptr cuda.DevicePtr, n int, s cuda.Stream) []byte {
	r.t.Helper()
	p := make([]byte, n)
	ok(r.t, r.CopyToHost(ptr, p, s))
	return p
}

func pattern(seed, n int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	p := make([]byte, n)
	_, _ = rand.NewChaCha8(key).Read(p) // never fails
	return p
}
