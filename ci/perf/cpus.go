package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// These groups are the cached loads whose limit is the CPUs, and not the link.

func planFewCPUs(cpus int) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		cpus := min(cpus, runtime.NumCPU())
		_, m, err := p.withModel(ctx, "short", penstockAlone.on(cpus), baselineAlone.on(cpus), instantTensor.on(cpus), fastSafetensors.on(cpus))
		if err != nil {
			return err
		}
		p.title, p.rounds = fmt.Sprintf("Four cached layers of the dense model on %d CPUs, %s", cpus, m), p.diskRounds
		mine := p.addLoader(speed(ours, "Penstock"), m.bytes(whole), p.asking(penstockAlone.on(cpus), job{model: m}))
		if baseline := p.addBaseline(m, cpus); baseline != nil {
			p.want(ratioAtLeast(p.title, mine, 1.5, "the baseline", baseline))
		}
		p.want(ratioAtLeast(p.title, mine, 1, "the faster peer", p.addFastPeers(m, cpus)...))
		return nil
	}
}

// saveWithChecksums returns the folder of a copy of m, which is left in the page cache.
func (p *plan) saveWithChecksums(ctx context.Context, c *card, m *model) (dir string, err error) {
	if dir, err = os.MkdirTemp(p.dir, "penstock-checksums-"); err != nil {
		return "", err
	}
	p.cleanup.add(func() error { return os.RemoveAll(dir) })
	all, err := safetensors.Load(ctx, c.handle, m.Dir, nil)
	if err != nil {
		return "", err
	}
	_, err = c.withCache(aio.CacheBuffered).withNewHandle(func(h *gds.Handle) (string, error) {
		return "", safetensors.Save(ctx, h, dir, all.Tensors, &safetensors.SaveOptions{MaxShardBytes: maxShardBytes})
	})
	return dir, errors.Join(err, all.Free())
}

func planVerifiedRank(name string) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		c, m, err := p.withModel(ctx, name)
		if err != nil {
			return err
		}
		p.title = fmt.Sprintf("One cached rank of eight of the %s model, saved with checksums", name)
		dir, err := p.saveWithChecksums(ctx, c, m)
		if err != nil {
			return err
		}
		add := func(name string, verify safetensors.Verify) *row {
			opts := oneRank.options()
			opts.Verify = verify
			return p.addLoader(speed(ours, name), m.bytes(oneRank), func(ctx context.Context) (usage, error) {
				got, u, err := c.load(ctx, dir, opts)
				if err != nil {
					return u, err
				}
				return u, c.verifyModel(ctx, m, oneRank, got)
			})
		}
		unverified := add("Penstock, with VerifyNone", safetensors.VerifyNone)
		p.want(ratioAtLeast(p.title, add("Penstock, verified", safetensors.VerifyAll), 0.6, "the unverified rate", unverified))
		return nil
	}
}

func planToHost(ctx context.Context, p *plan) error {
	_, m, err := p.withModel(ctx, "short")
	if err != nil {
		return err
	}
	p.title, p.rounds = "Four cached layers of the dense model to host memory, "+m.String(), p.diskRounds
	n := m.bytes(whole)
	source := hostmem.Aligned(int(n))
	shape := measure.Shape{Threads: runtime.GOMAXPROCS(0), BlockBytes: 2 << 20}
	err = inParallel(ctx, shape, n, func(off, n int64) error {
		writtenPattern.Fill(source[off:off+n], off)
		return nil
	})
	memcpy := p.add(speed(ceiling, "A parallel copy into fresh memory"), func(ctx context.Context) (float64, error) {
		debug.FreeOSMemory()
		return timed(n, func() error {
			fresh := hostmem.Aligned(int(n))
			return inParallel(ctx, shape, n, func(off, n int64) error {
				copy(fresh[off:off+n], source[off:])
				return nil
			})
		})
	})
	mine := p.add(speed(ours, "Penstock"), func(ctx context.Context) (float64, error) {
		debug.FreeOSMemory()
		h, err := aio.New(aio.Config{})
		if err != nil {
			return 0, err
		}
		var got *safetensors.Model
		rate, err := timed(n, func() (err error) {
			got, err = safetensors.Load(ctx, h, m.Dir, nil)
			return err
		})
		for i := 0; err == nil && i < len(got.Tensors); i++ {
			t := m.tensors[got.Tensors[i].Name]
			err = measure.Pattern(t.shard).Verify(ctx, got.Tensors[i].Host, t.off)
		}
		return rate, errors.Join(err, h.Close())
	})
	p.want(ratioAtLeast(p.title, mine, 0.8, "a parallel copy", memcpy))
	return err
}
