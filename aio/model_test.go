//go:build linux

package aio_test

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

var everyWay = []model.Way{model.Blocking, model.Started, model.Ranges}

func mover(h *aio.Handle, f *aio.File) model.Mover {
	return func(ctx context.Context, j model.Job, before []byte) (memory []byte, results []model.Result, _ error) {
		memory = hostmem.Aligned(len(before))
		copy(memory, before)
		var ranges []aio.Range
		for _, s := range j.Spans {
			ranges = append(ranges, aio.Range{File: f, Buf: memory[s.At:][:s.Len], Off: int64(s.Off)})
		}
		blocking, started, many := f.ReadAt, f.StartRead, h.StartReadRanges
		if j.Write {
			blocking, started, many = f.WriteAt, f.StartWrite, h.StartWriteRanges
		}
		var r *aio.Request
		switch one := ranges[0]; j.Way {
		case model.Blocking:
			n, err := blocking(one.Buf, one.Off)
			return memory, []model.Result{{N: int64(n), Err: err}}, nil
		case model.Started:
			r = started(ctx, one.Buf, one.Off)
		default:
			r = many(ctx, ranges)
		}
		for _, result := range r.Results() {
			results = append(results, model.Result(result))
		}
		return memory, results, nil
	}
}

func openSession(cfg aio.Config, name string) (s model.Session, _ error) {
	h, err := aio.NewOn(system, cfg)
	if err != nil {
		return s, err
	}
	f, err := h.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return s, errors.Join(err, h.Close())
	}
	s = model.Session{Sync: f.Sync, CloseFile: f.Close, CloseHandle: h.Close}
	for i := range s.Move {
		s.Move[i] = mover(h, f)
	}
	return s, nil
}

func TestAgainstTheModel(t *testing.T) {
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		cfg.BlockSize = 96 * kib
		handle(t, cfg) // which skips an engine that is not here
		model.Explore(t, everyWay, func(name string) model.Session {
			s, err := openSession(cfg, name)
			check(t, err)
			return s
		})
	})
}

func TestEveryKernelCallMayFail(t *testing.T) {
	testkit.NeedDirectIO(t)
	for name, errno := range map[string]syscall.Errno{"EIO": syscall.EIO, "EINVAL": syscall.EINVAL, "EINTR": syscall.EINTR, "short": 0} {
		for i, way := range everyWay {
			t.Run(name+"/"+string(way), func(t *testing.T) {
				cfg := aio.Config{Engine: aio.EngineKernelAIO, Cache: aio.CacheMode((i + 1) % 2), BlockSize: 128 * kib, QueueDepth: 3, Parallelism: 2}
				model.Sweep(t, way, model.KernelFault(t, system, errno), func(name string) (model.Session, error) { return openSession(cfg, name) })
			})
		}
	}
}
