package bench

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/testkit"
)

const testBytes = 1<<20 + 77

func newTestRig(t *testing.T) *Rig {
	t.Helper()
	testkit.NeedDirectIO(t)
	rig, err := NewRig(t.Context(), Setup{Targets: []Target{{Folder: t.TempDir()}}, Bytes: testBytes, HostRoom: testBytes})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, rig.Close()) })
	return rig
}

func TestValidationCatchesLostBytes(t *testing.T) {
	for _, w := range []Workload{{Validate: true}, {Validate: true, Read: true}, {Validate: true, Read: true, RandomBytes: 4096}} {
		rig := newTestRig(t)
		_, err := rig.Pass(t.Context(), w)
		testkit.Check(t, err)
		rig.setup.Bytes -= 8 // so the requests leave out the last word
		if _, err := rig.Pass(t.Context(), w); err == nil || !strings.Contains(err.Error(), "validation failed") {
			t.Errorf("%+v: got %v", w, err)
		}
	}
}

func TestResidencyDecidesTheRoute(t *testing.T) {
	rig := newTestRig(t)
	for _, residency := range []Residency{Cached, Uncached, Cached} {
		sample, err := rig.Pass(t.Context(), Workload{Read: true, Residency: residency})
		testkit.Check(t, err)
		if route := sample.Route.IO; route.Direct+route.Buffered != testBytes || (route.Direct == 0) != (residency == Cached) {
			t.Errorf("residency %d: route %+v", residency, route)
		}
	}
}

func TestAKillWouldLeaveNothing(t *testing.T) {
	rig := newTestRig(t)
	folder := rig.lanes[0].Folder
	fd, err := unix.Open(folder, unix.O_TMPFILE|unix.O_RDWR, 0o600)
	if err != nil {
		testkit.Lacks(t, "tmpfile", "%v", err)
	}
	testkit.Check(t, unix.Close(fd))
	ctx, interrupt := context.WithCancel(t.Context())
	_, err = rig.Run(ctx, Workload{}, Loops{Timed: 2}, func(loop int) {
		if entries, err := os.ReadDir(folder); len(entries) > 0 || err != nil {
			t.Errorf("the folder has %v (%v)", entries, err)
		}
		if loop == 1 {
			interrupt()
		}
	})
	if interrupt(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after an interrupt", err)
	}
}

func TestRoomIsCountedForEachFileSystem(t *testing.T) {
	v, err := volumeOf(t.TempDir())
	testkit.Check(t, err)
	setup := Setup{Targets: []Target{{Folder: t.TempDir()}, {Folder: t.TempDir()}}, Bytes: v.freeBytes / 4 * 3, GPU: true}
	if err := setup.CheckRoom(); err == nil || !strings.Contains(err.Error(), "free space") {
		t.Errorf("two files on one disk: %v", err)
	}
	setup.Bytes, setup.GPU, setup.HostRoom = 10, false, 19
	if err := setup.CheckRoom(); err == nil || !strings.Contains(err.Error(), "host memory") {
		t.Errorf("two buffers: %v", err)
	}
}

func TestPercentiles(t *testing.T) {
	l := Latency{Times: []time.Duration{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}
	for p, want := range map[int]time.Duration{50: 5, 90: 9, 99: 10, 100: 10} {
		if got := l.Percentile(p); got != want {
			t.Errorf("p%d is %d, want %d", p, got, want)
		}
	}
}
