//go:build linux && cgo && !nocuda

package cudadouble_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// retain gives a context on the third device, whose streams share one queue. It is never released.
func retain(t *testing.T) cuda.Context {
	t.Helper()
	t.Setenv(cudadouble.DevicesEnv, "3")
	t.Setenv(cudadouble.MemoryEnv, "1000000")
	t.Setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")
	err := cudadouble.Install()
	if errors.Is(err, errors.ErrUnsupported) {
		testkit.Lacks(t, testkit.CC, "%v", err)
	}
	succeed(t, err)
	return must(must(cuda.Load()).Retain(2))
}

func page() []byte {
	return must(unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
}

func TestEveryUserCanLoadIt(t *testing.T) {
	retain(t)
	for _, path := range []string{cudadouble.Path(), filepath.Dir(cudadouble.Path())} {
		if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o755 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
}

func TestResourcesAreCountedAndFinite(t *testing.T) {
	c := retain(t)
	want, host := cudadouble.Live(), page()
	ptr, s, e := must(c.Alloc(600_000)), must(c.NewStream()), must(c.NewEvent())
	succeed(t, c.HostRegister(host))
	want.Allocations++
	want.Streams++
	want.Events++
	want.Bytes += 600_000
	want.PinnedBytes += 4096
	if got := cudadouble.Live(); got != want || got.Retains[2] == 0 || !slices.Equal(cudadouble.Touched(), []cuda.Device{2}) {
		t.Errorf("Live = %+v, want %+v; touched %v", got, want, cudadouble.Touched())
	}
	if _, err := c.Alloc(600_000); !errors.Is(err, cuda.ErrOutOfMemory) {
		t.Errorf("Alloc past the limit: %v", err)
	}
	succeed(t, c.CopyToHost(ptr, host, s))
	if bytes.Contains(host, []byte{0}) {
		t.Error("fresh memory has zeros")
	}
	succeed(t, c.Free(ptr), c.DestroyStream(s), c.DestroyEvent(e), c.HostUnregister(host))
}

func TestMisuseFailsAndIsKept(t *testing.T) {
	c := retain(t)
	live, freed, s, host := must(c.Alloc(512)), must(c.Alloc(512)), must(c.NewStream()), page()
	succeed(t, c.Free(freed), c.DestroyStream(s), c.HostRegister(host), c.HostUnregister(host))
	errs := []error{c.Free(freed), c.HostUnregister(host), c.SyncStream(s), c.CopyToDevice(live, host[:513], 0), c.CopyToHost(freed, host[:1], 0)}
	seen := cudadouble.Violations()
	if len(seen) != len(errs) {
		t.Fatalf("Violations = %q after %v", seen, errs)
	}
	for i, err := range errs {
		if failure, ok := errors.AsType[*cuda.Error](err); !ok || !strings.HasPrefix(seen[i], failure.Func) {
			t.Errorf("error %v, violation %q", err, seen[i])
		}
	}
}

func TestPinnedMemoryIsReadLateAndPageableAtOnce(t *testing.T) {
	c := retain(t)
	ptr, s, pinned, pageable := must(c.Alloc(2)), must(c.NewStream()), page(), page()
	succeed(t, c.HostRegister(pinned))
	usual := cudadouble.SetDelay(time.Hour)
	pinned[0], pageable[0] = 'a', 'a'
	succeed(t, c.Enqueue(cuda.ToDevice, []cuda.Copy{
		{Device: ptr, Host: uintptr(unsafe.Pointer(&pinned[0])), Len: 1},
		{Device: ptr + 1, Host: uintptr(unsafe.Pointer(&pageable[0])), Len: 1},
	}, s, 0))
	pinned[0], pageable[0] = 'b', 'b'
	cudadouble.SetDelay(usual)
	got := make([]byte, 2)
	succeed(t, c.CopyToHost(ptr, got, s))
	if string(got) != "ba" {
		t.Errorf("the device has %q", got)
	}
}

func TestAHeldStreamBlocksItsQueueAndFreeAndOtherCalls(t *testing.T) {
	c := retain(t)
	ptr, held, other, e := must(c.Alloc(1)), must(c.NewStream()), must(c.NewStream()), must(c.NewEvent())
	g := must(cuda.NewGate(true))
	defer g.Free()
	succeed(t, c.QueueGate(held, g), g.Reached(), c.Enqueue(cuda.ToDevice, nil, other, e))

	returned := make(chan error, 3)
	for _, call := range []func() error{
		func() error { return c.SyncEvent(e) },
		func() error { return c.Free(ptr) },
	} {
		before := cudadouble.Traffic().Calls
		go func() { returned <- call() }()
		for cudadouble.Traffic().Calls == before {
			time.Sleep(time.Millisecond)
		}
	}
	go func() { returned <- c.DestroyStream(other) }()
	select {
	case err := <-returned:
		t.Fatalf("a call returned while the stream was held: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	g.Open()
	succeed(t, <-returned, <-returned, <-returned)
}
