//go:build linux

package cufileio

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

var check = testkit.Check

// registered returns a file of a session on the real GPU, or on the double of a machine like p.
func registered(t *testing.T, p cufiledouble.Personality) *File {
	t.Helper()
	testkit.NeedDirectIO(t)
	if !cudadouble.RealGPU() {
		cufiledouble.Need(t)
		cufiledouble.Use(t, p)
	}
	device, err := gpu.Open(0)
	if err != nil {
		testkit.Lacks(t, testkit.GPU, "%v", err)
	}
	t.Cleanup(func() { check(t, device.Release()) })
	s := &Session{Device: device}
	if err := s.Open(); err != nil {
		testkit.Lacks(t, testkit.GPUCuFile, "%v", err)
	}
	t.Cleanup(func() { check(t, s.Close()) })

	ledger := track.NewLedger("gds", 1)
	host, err := hostio.Kernel().Open(ledger, testkit.File(t, testkit.Random(1, 1<<20)), os.O_RDWR, 0, hostio.CacheDirect)
	check(t, err)
	check(t, host.Register(ledger, nil, nil))
	t.Cleanup(func() { check(t, host.Close()) })
	f, err := s.Register(host)
	if err != nil {
		testkit.Lacks(t, testkit.GPUCuFile, "%v", err)
	}
	t.Cleanup(func() { check(t, f.Deregister()) })
	return f
}

// Without nvidia-fs a verdict needs no trial, so this makes them itself, with cuFile's default settings.
func TestTrialsFindCompatibilityMode(t *testing.T) {
	f := registered(t, cufiledouble.CompatOnly)
	s := f.session
	if len(s.props.Storage) > 0 {
		testkit.Lacks(t, "no-dma", "cuFile has DMA for %v", s.props.Storage)
	}
	for style := range numStyles {
		for _, write := range []bool{false, true} {
			call := Call{write, style}
			v := s.diskOf(f.host).verdictByTrial(f, call)
			t.Logf("%s: %s: %v", call, v.Path, v.Doubt)
			// NVIDIA does not say that batches and streams are counted for each GPU.
			if v.Path == route.GDSDirect || v.Path != route.CuFileCompat && (style == Blocking || !cudadouble.RealGPU()) {
				t.Errorf("%s are judged %s: %v", call, v.Path, v.Doubt)
			}
			rise, err := s.count(write, func() error {
				err := trial{f, call, 8192}.move(f)
				stats, _ := s.Lib.Stats(cufile.StatsPerGPU)
				t.Logf("GPU %x is among %+v", s.Device.UUID[:], stats.GPUs)
				return err
			})
			if err != nil || rise.dma > 0 || style == Blocking && (rise.posix == 0 || rise.bytes != 8192) {
				t.Errorf("%s of 8192 bytes raised the counts by %+v: %v", call, rise, err)
			}
		}
	}
	if level, err := s.Lib.StatsLevel(); level != cufile.StatsOff || err != nil {
		t.Errorf("the statistics are left at level %d: %v", level, err)
	}
	if !cudadouble.RealGPU() && cufiledouble.Live().Calls["cuFileStatsStop"] > 0 {
		t.Error("a trial stopped the statistics, which can crash the real library")
	}
	if left, err := os.ReadDir(filepath.Dir(f.host.Name)); len(left) != 1 || err != nil {
		t.Errorf("the folder holds %v: %v", left, err)
	}
}

func TestTrialKeepsTheProgramsCounts(t *testing.T) {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "stopping the statistics can crash the real library on a GPU")
	}
	f := registered(t, cufiledouble.StockDGX)
	s, read := f.session, trial{f, Call{}, 8192}
	for _, c := range []struct {
		level       cufile.StatsLevel
		reset, idle bool
	}{
		{level: cufile.StatsOff}, {level: cufile.StatsTotals}, {level: cufile.StatsPerGPU},
		{level: cufile.StatsPerGPU, reset: true}, {level: cufile.StatsPerGPU, reset: true, idle: true},
	} {
		check(t, s.Lib.SetStatsLevel(cufile.StatsPerGPU))
		check(t, s.Lib.StartStats())
		if c.reset {
			check(t, s.Lib.ResetStats())
		}
		want := uint64(read.size)
		if !c.idle {
			check(t, s.Device.Run(func() error { return read.move(f) }))
			want += uint64(read.size)
		}
		check(t, s.Lib.SetStatsLevel(c.level))

		if v := read.run(); v.Path == route.CuFileUnverified {
			t.Errorf("%+v: %v", c, v.Doubt)
		}
		if got, err := s.Lib.StatsLevel(); got != c.level || err != nil {
			t.Errorf("%+v: the level became %d: %v", c, got, err)
		}
		check(t, s.Lib.SetStatsLevel(cufile.StatsPerGPU))
		if stats, err := s.Lib.Stats(cufile.StatsPerGPU); stats.Totals.BytesRead != want || err != nil {
			t.Errorf("%+v: want %d bytes read, the trial's among them: %+v, %v", c, want, stats, err)
		}
		check(t, s.Lib.StopStats())
	}
}
