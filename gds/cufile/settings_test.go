//go:build linux && cgo && !nogds && !nocuda

package cufile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/gds/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
)

func TestSizeRules(t *testing.T) {
	for _, n := range []int64{0, -4096, 4, 4097, 1 << 42} {
		for _, err := range []error{
			cufile.SetPollMode(true, n), cufile.SetMaxDirectIOSize(n), cufile.SetMaxCacheSize(n), cufile.SetMaxPinnedSize(n),
		} {
			fails(t, err, fs.ErrInvalid, "KiB")
		}
	}
	fails(t, cufile.SetMaxDirectIOSize(68*kib), fs.ErrInvalid, "64 KiB")
}

func TestSettings(t *testing.T) {
	if !cudadouble.RealGPU() {
		useDoubles(t)
	} else if !inChild(t) {
		return
	}
	settings(t, 0)
}

func TestSettingsWithoutAGPU(t *testing.T) {
	realcufile.Run(t, realcufile.Options{Version: "1.17"}, func(t *testing.T) { settings(t, cufile.NoDevice) })
}

// settings goes on after a failure, so that one run shows all that a library does.
func settings(t *testing.T, device int) {
	note := func(what string, err error) {
		t.Helper()
		if t.Logf("%s: %v", what, err); err != nil {
			t.Fail()
		}
	}
	path, err := cufile.LibraryPath()
	check(t, err)
	version, err := cufile.LibraryVersion()
	note(path+" is "+version.String(), err)
	if cufile.SetLibraryPath("/another/libcufile.so") == nil {
		t.Error("the path changed after loading")
	}
	note("parameters", errors.Join(cufile.ParamThreads.Set(3), cufile.ParamSplitThresholdBytes.Set(4*mib),
		cufile.ParamParallelIO.Set(false), cufile.ParamLogLevel.Set("WARN")))
	setters := []struct {
		name string
		set  func(int64) error
		get  func(cufile.Properties) int64
		size int64
	}{
		{"poll", func(n int64) error { return cufile.SetPollMode(false, n) }, func(p cufile.Properties) int64 { return p.PollThreshold }, 8 * kib},
		{"direct", cufile.SetMaxDirectIOSize, func(p cufile.Properties) int64 { return p.MaxDirectIO }, 2 * mib},
		{"cache", cufile.SetMaxCacheSize, func(p cufile.Properties) int64 { return p.MaxCache }, 256 * mib},
		{"pinned", cufile.SetMaxPinnedSize, func(p cufile.Properties) int64 { return p.MaxPinned }, 1024 * mib},
	}
	early := make([]error, len(setters))
	for i, s := range setters {
		early[i] = s.set(s.size)
	}

	d, err := cufile.Open(device)
	check(t, err)
	second, err := cufile.Open(device)
	check(t, err)
	check(t, second.Close())
	for i, s := range setters {
		before, err := d.Properties()
		check(t, err)
		late := s.set(2 * s.size)
		after, err := d.Properties()
		check(t, err)
		t.Logf("%s: %d when set before Open (%v), %d after (%v)", s.name, s.get(before), early[i], s.get(after), late)
		if (early[i] == nil) != (s.get(before) == s.size) || (late == nil) != (s.get(after) == 2*s.size) || early[i] != nil && late != nil {
			t.Errorf("%s: an error does not tell the truth, or it cannot be set at all", s.name)
		}
		if late != nil && !errors.Is(late, cufile.CodeDriverAlreadyOpen) {
			t.Error(late)
		}
	}
	split, err1 := cufile.ParamSplitThresholdBytes.Get()
	parallel, err2 := cufile.ParamParallelIO.Get()
	level, err3 := cufile.ParamLogLevel.Get()
	note("parameters again", errors.Join(err1, err2, err3))
	if split != 4*mib || parallel || level != "WARN" {
		t.Errorf("parameters are %d, %v, %q", split, parallel, level)
	}
	fails(t, cufile.ParamMaxCacheBytes.Set(1), fs.ErrInvalid)
	open, err1 := cufile.UseCount()
	note("close", d.Close())
	closed, err2 := cufile.UseCount()
	note("use count", errors.Join(err1, err2))
	if t.Logf("use count %d, then %d", open, closed); open < 1 || closed != open-1 {
		t.Error("Close did not take one from the use count")
	}
}

func TestPollMode(t *testing.T) {
	useDoubles(t)
	check(t, cufile.SetPollMode(true, 8*kib))
	cufiledouble.SetPersonality(cufiledouble.DirectOnly)
	d, err := cufile.Open(0)
	check(t, err)
	atEnd(t, d.Close)
	if p, err := d.Properties(); err != nil || !p.Poll || p.AllowCompat || len(p.Storage) != 1 || p.Storage[0].String() != "NVMe" {
		t.Errorf("Properties = %+v, %v", p, err)
	}
	fails(t, cufile.SetPollMode(false, 8*kib), cufile.CodeDriverAlreadyOpen)
}

func TestStats(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		check(t, cufile.SetStatsLevel(cufile.StatsPerGPU))
		for range 2 { // cuFile's own start turns the level off after a reset
			check(t, r.StartStats())
			if level, err := cufile.CurrentStatsLevel(); level != cufile.StatsPerGPU || err != nil {
				t.Errorf("level %d, %v", level, err)
			}
			check(t, r.ResetStats())
		}
		f, _ := r.file(t, make([]byte, 64*kib))
		check(t, only(f.ReadAt(r.memory(t, make([]byte, 64*kib)).all(t), 0)))
		for level := cufile.StatsTotals; level <= cufile.StatsPerGPU; level++ {
			s, err := r.Stats(level)
			t.Logf("level %d: reads %+v of %d bytes, GPUs %+v, %v", level, s.Totals.Reads, s.Totals.BytesRead, s.GPUs, err)
			if err != nil || s.Totals.BytesRead != 64*kib || s.Totals.Reads.OK == 0 { // 1.15 counts a call twice
				t.Error("want reads of 64 KiB in all")
			}
		}
		if cudadouble.RealGPU() { // where a stop can crash
			check(t, cufile.SetStatsLevel(cufile.StatsOff))
		} else {
			check(t, r.StopStats())
		}
	})
}

// These vary by release and machine. Each must give a sound answer, or cuFile's reason for none.
func TestOptionalCalls(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		judge := func(what string, value any, sound bool, err error) {
			t.Logf("%s: %+v, %v", what, value, err)
			if err == nil && !sound || err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.As(err, new(*cufile.Error)) {
				t.Errorf("%s is wrong", what)
			}
		}
		p, err := r.Properties()
		judge("properties", p, p.MaxBatchEntries > 0 && p.MaxDirectIO >= 64*kib, err)
		low, high, err := cufile.ParamMaxDirectIOBytes.Range()
		judge("range", []int64{low, high}, low <= p.MaxDirectIO && p.MaxDirectIO <= high, err)
		slabs, err := cufile.HostPool.Slabs(3)
		judge("slabs", slabs, len(slabs) == 3 && slabs[0].Bytes >= 4*kib, err)
		err = cufile.HostPool.SetSlabs([]cufile.Slab{{Bytes: mib, Count: 64}})
		judge("setting slabs while open", nil, false, err)
		flags, err := cufile.StorageNVMe.P2P()
		judge("P2P", flags, flags < cufile.ByPeerMem<<1, err)
		judge("setting P2P", flags, true, cufile.StorageNVMe.SetP2P(flags))
		if r.onDevice {
			size, err := r.BARSize()
			judge("BAR", size, size > 0, err)
			name := filepath.Join(t.TempDir(), "topology")
			err = r.ExportTopology(name)
			judge("topology", name, only(os.Stat(name)) == nil, err)
		}
	})
}

func TestOlderLibraries(t *testing.T) {
	for _, version := range []string{"1.7", "1.13"} {
		t.Run(version, func(t *testing.T) {
			realcufile.Run(t, realcufile.Options{Version: version}, func(t *testing.T) {
				v, err := cufile.LibraryVersion()
				check(t, err)
				if v.String() != version {
					t.Errorf("version %v", v)
				}
				fails(t, cufile.ParamPoll.Set(true), errors.ErrUnsupported, "cuFileSetParameterBool")
				fails(t, cufile.SetStatsLevel(cufile.StatsTotals), errors.ErrUnsupported)
				if d, err := cufile.Open(cufile.NoDevice); err == nil { // without a GPU these cannot start
					check(t, d.Close())
				} else if !errors.As(err, new(cufile.Code)) {
					t.Error(err)
				}
			})
		})
	}
}

func TestMissingSymbolsSpareTheRest(t *testing.T) {
	useDoubles(t)
	env, err := cufiledouble.ChildEnv(cufiledouble.Oldest)
	check(t, err)
	if !inChild(t, env...) {
		return
	}
	r := newRig(t)
	theirs, err := r.h.NewStream()
	check(t, err)
	for _, err := range []error{only(r.NewBatch(1)), only(r.RegisterStream(theirs, 0)), r.StartStats()} {
		fails(t, err, errors.ErrUnsupported)
	}
	data := testkit.Random(8, kib)
	f, _ := r.file(t, data)
	m := r.memory(t, make([]byte, kib))
	check(t, only(f.ReadAt(m.all(t), 0)))
	m.holds(t, data)
}
