//go:build linux

package aio_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/testkit"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var check = testkit.Check

// system is what the tests' handles call. A test may replace parts of it while it runs.
var system = hostio.Kernel()

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func handle(t testing.TB, cfg aio.Config) *aio.Handle {
	t.Helper()
	h, err := aio.NewOn(system, cfg)
	if engine, native := engineFacilities[cfg.Engine]; native && errors.Is(err, errors.ErrUnsupported) {
		testkit.Lacks(t, engine, "%v", err)
	}
	check(t, err)
	t.Cleanup(func() {
		if err := h.Close(); err != nil && !errors.Is(err, fs.ErrClosed) {
			t.Error(err)
		}
	})
	return h
}

var engineFacilities = map[aio.Engine]testkit.Facility{aio.EngineKernelAIO: testkit.KernelAIO, aio.EngineUring: testkit.Uring}

var engines = []aio.Engine{aio.EngineAuto, aio.EngineThreads, aio.EngineKernelAIO, aio.EngineUring}

// eachSetup runs test under every engine and cache mode, with blocks small enough to make many.
// It leaves out the setups that one of except matches.
func eachSetup(t *testing.T, test func(t *testing.T, cfg aio.Config), except ...func(aio.Config) bool) {
	for _, engine := range engines {
		for _, cache := range []aio.CacheMode{aio.CacheAuto, aio.CacheDirect, aio.CacheBuffered} {
			cfg := aio.Config{Engine: engine, Cache: cache, BlockSize: 384 * kib, QueueDepth: 3, Parallelism: 2}
			if slices.ContainsFunc(except, func(matches func(aio.Config) bool) bool { return matches(cfg) }) {
				continue
			}
			t.Run(engine.String()+"/"+cache.String(), func(t *testing.T) {
				testkit.NeedDirectIO(t)
				test(t, cfg)
			})
		}
	}
}

func open(t testing.TB, h *aio.Handle, name string) *aio.File {
	t.Helper()
	f, err := h.OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	return f
}

// aligned returns n bytes of filler at an aligned address.
func aligned(t testing.TB, h *aio.Handle, n int) []byte {
	t.Helper()
	b, err := h.Alloc(n)
	check(t, err)
	t.Cleanup(func() { check(t, b.Free()) })
	copy(b.Bytes(), filler(n))
	return b.Bytes()
}

func filler(n int) []byte { return bytes.Repeat([]byte{0xA5}, n) }

// moves waits for r, which must move n bytes, each of them counted once by cache and once by engine.
func moves(t *testing.T, r *aio.Request, n int) aio.Route {
	t.Helper()
	got, err := r.Wait()
	check(t, err)
	route := r.Route()
	if got != int64(n) || route.Direct+route.Buffered != got || route.Threads+route.KernelAIO+route.Uring != got || r.Progress() != got {
		t.Fatalf("moved %d bytes by %+v, want %d", got, route, n)
	}
	return route
}

func fellBack(t *testing.T, r aio.Route, reason aio.Reason) string {
	t.Helper()
	i := slices.IndexFunc(r.Fallbacks, func(f aio.Fallback) bool { return f.Reason == reason })
	if i < 0 {
		t.Fatalf("no fallback %q in %#v", reason, r)
	}
	return r.Fallbacks[i].Detail
}

// replace sets a seam of an internal package for the length of the test.
func replace[T any](t *testing.T, seam *T, with T) {
	old := *seam
	*seam = with
	t.Cleanup(func() { *seam = old })
}
