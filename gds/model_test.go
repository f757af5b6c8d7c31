//go:build linux

package gds

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

// tight makes even a small job take several blocks, and wait for staging.
func tight(mode Mode) Config {
	return Config{Mode: mode, StagingBytes: mib, IO: aio.Config{BlockSize: 128 * kib, Parallelism: 2}}
}

func TestAgainstTheModel(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		var buffers [model.Lanes]*Buffer // they outlive each session's handle
		for i, h := 0, handle(t, Config{Mode: mode}); i < len(buffers); i++ {
			buffers[i] = upload(t, h, filler(model.MaxFileBytes+model.Slack))
		}
		check(t, buffers[0].Register())
		engines := []aio.Engine{aio.EngineAuto}
		if mode == ModeStaged && !cudadouble.RealGPU() {
			engines = append(engines, engine.Preferred()...)
		}
		for _, kind := range engines {
			for _, cache := range []aio.CacheMode{aio.CacheAuto, aio.CacheDirect, aio.CacheBuffered} {
				if mode == ModeDirect && cache == aio.CacheBuffered {
					continue
				}
				t.Run(kind.String()+"/"+cache.String(), func(t *testing.T) {
					testkit.NeedDirectIO(t)
					cfg := tight(mode)
					cfg.IO.Engine, cfg.IO.Cache = kind, cache
					exploreWith(t, cfg, buffers)
				})
			}
		}
	})
}

func exploreWith(t *testing.T, cfg Config, buffers [model.Lanes]*Buffer) {
	if h, err := aio.New(cfg.IO); errors.Is(err, errors.ErrUnsupported) {
		testkit.Lacks(t, map[aio.Engine]testkit.Facility{aio.EngineKernelAIO: testkit.KernelAIO, aio.EngineUring: testkit.Uring}[cfg.IO.Engine], "%v", err)
	} else if check(t, err); h.Close() != nil {
		t.Fatal("an idle handle did not close")
	}
	model.Explore(t, everyWay, func(name string) model.Session {
		h := handle(t, cfg)
		f, streams := open(t, h, name), [2]*Stream{newStream(t, h), newStream(t, h)}
		s := model.Session{Sync: f.Sync, CloseFile: f.Close, CloseHandle: h.Close}
		for i, b := range buffers {
			s.Move[i] = mover(f, streams[i%2], b)
		}
		return s
	})
}

// sweep runs each way of moving data with every call of one kind failing in turn.
func sweep(t *testing.T, cfg Config, fault model.Fault) {
	for _, way := range []model.Way{model.Started, model.Ranges, model.Stream} {
		t.Run(string(way), func(t *testing.T) {
			cudaHeld, cuFileHeld := cudadouble.Live(), cufiledouble.Live().Held
			checked := fault
			checked.Disarm = func() bool {
				if a, b := cudadouble.Live(), cufiledouble.Live().Held; a != cudaHeld || b != cuFileHeld {
					t.Errorf("the run leaves %+v and %+v", a, b)
				}
				for _, v := range append(cudadouble.Violations(), cufiledouble.Violations()...) {
					t.Error("misuse:", v)
				}
				return fault.Disarm()
			}
			model.Sweep(t, way, checked, func(name string) (model.Session, error) { return openSession(cfg, name, way) })
		})
	}
}

func openSession(cfg Config, name string, way model.Way) (model.Session, error) {
	h, err := newOn(host, system, cfg)
	if err != nil {
		return model.Session{}, err
	}
	b, err := h.Alloc(model.SweepBytes + model.Slack)
	if err != nil {
		return model.Session{}, errors.Join(err, h.Close())
	}
	closeAll := sync.OnceValue(func() error { return errors.Join(h.Close(), b.Free()) })
	var s *Stream
	f, err := h.OpenFile(name, os.O_RDWR, 0)
	if err == nil && way == model.Stream {
		s, err = h.NewStream()
	}
	if err != nil {
		return model.Session{}, errors.Join(err, closeAll())
	}
	return model.Session{Move: [model.Lanes]model.Mover{mover(f, s, b)}, Sync: f.Sync, CloseHandle: closeAll}, nil
}

func TestEveryCUDACallMayFail(t *testing.T) {
	const unknown cuda.Result = 999
	for _, mode := range []Mode{ModeStaged, ModeAuto} {
		t.Run(mode.String(), func(t *testing.T) {
			needDouble(t)
			useMode(t, mode)
			sweep(t, tight(mode), model.Fault{Arm: func(nth int) { cudadouble.FailNth(nth, unknown) }, Disarm: cudadouble.Disarm})
		})
	}
}

func TestEveryCuFileCallMayFail(t *testing.T) {
	for mode, machine := range map[Mode]cufiledouble.Personality{
		ModeAuto: cufiledouble.MixedDMA, ModeDirect: cufiledouble.DirectOnly, ModeCuFile: cufiledouble.CompatOnly,
	} {
		t.Run(mode.String(), func(t *testing.T) {
			useCuFileDouble(t, machine)
			arm := func(nth int) { cufiledouble.FailNth(cufiledouble.AnyFunction, nth, cufile.CodeInternalError) }
			sweep(t, tight(mode), model.Fault{Arm: arm, Disarm: func() bool {
				defer arm(0)
				return cufiledouble.Fired()
			}})
		})
	}
}

func TestEveryKernelCallMayFail(t *testing.T) {
	for name, errno := range map[string]syscall.Errno{"EIO": syscall.EIO, "short": 0} {
		t.Run(name, func(t *testing.T) {
			needDouble(t)
			testkit.NeedDirectIO(t)
			cfg := tight(ModeStaged)
			cfg.IO.Engine = aio.EngineKernelAIO
			sweep(t, cfg, model.KernelFault(t, system, errno))
		})
	}
}
