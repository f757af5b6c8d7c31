package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	savingWorld = 4
	dcpLibrary  = "torch.distributed.checkpoint"
)

var (
	savingRanks = team{library: string(ours), size: savingWorld}
	dcpRanks    = team{library: dcpLibrary, size: savingWorld}
)

// withRun returns the MoE model with a run's folder in place of its files, and ranks that have their shares of it.
func (p *plan) withRun(ctx context.Context) (c *card, m *model, err error) {
	if c, err = p.needCard(); err != nil || p.models["run"] != nil {
		return c, p.models["run"], err
	}
	p.start(ctx, savingRanks)
	m = &model{Name: "moe", Shrink: p.shrink}
	if m.Dir, err = os.MkdirTemp(p.dir, "penstock-run-"); err != nil {
		return nil, nil, err
	}
	p.kept.add(func() error { return os.RemoveAll(m.Dir) })
	m.layOut()
	if _, err := p.ask(ctx, savingRanks, job{model: m, Checkpoint: &saveOrder{Prepare: true}}, true); err != nil {
		return nil, nil, err
	}
	p.models["run"] = m
	return c, m, nil
}

// removeAndSync keeps the freeing of blocks out of the next trial.
func removeAndSync(dir, pattern string) error {
	found, err := filepath.Glob(filepath.Join(dir, pattern))
	for _, name := range found {
		err = errors.Join(err, os.RemoveAll(name))
	}
	return errors.Join(err, commit.FS{}.SyncDir(dir))
}

// saveStep leaves the run with only its last whole checkpoint.
func (p *plan) saveStep(ctx context.Context, m *model, order saveOrder) (usage, error) {
	if !order.Tenth {
		if err := removeAndSync(m.Dir, "step-*"); err != nil {
			return usage{}, err
		}
	}
	u, err := p.ask(ctx, savingRanks, job{model: m, Checkpoint: &order}, true)
	if err != nil || !order.Tenth {
		return u, err
	}
	tenth, err := checkpoint.Latest(ctx, m.Dir)
	if err != nil {
		return u, err
	}
	return u, removeAndSync(m.Dir, filepath.Base(tenth.Path))
}

func planCheckpointSave(ctx context.Context, p *plan) error {
	if _, err := p.needCard(); err == nil && !p.noPeers {
		ready := p.start(ctx, dcpRanks)
		defer func() { _, _ = ready() }() // its row reports the error
		p.cleanup.add(func() error { return p.stop(dcpRanks) })
	}
	c, m, err := p.withRun(ctx)
	if err != nil {
		return err
	}
	p.title = "Four ranks save a checkpoint, synced, " + m.String()
	n := m.bytes(whole)
	gb := float64(n) / 1e9
	disk := p.addCeiling("O_DIRECT write of the disk", measure.DirectWrite(p.dir, max(n/2, sizeStep)))
	link := p.add(speed(ceiling, "Pinned copy to the host"), func(context.Context) (float64, error) {
		return timed(int64(len(c.landing)), func() error { return c.memory.CopyTo(c.landing) })
	})
	theirs := p.addDCP(m, "PyTorch's distributed checkpoint",
		settings{"safetensors": 1, "thread_count": 1}, settings{"safetensors": 1, "thread_count": 4}, settings{"thread_count": 1}, settings{"thread_count": 4})

	tenth := figure("Peak host memory that a rank adds, with a tenth of each tensor", mebibytes)
	p.add(tenth, func(ctx context.Context) (float64, error) {
		u, err := p.saveStep(ctx, m, saveOrder{Tenth: true})
		return u.PeakMiB, err
	})
	direct := &row{Name: "Penstock", Role: ours, Unit: gbps, cold: true}
	memory := figure("Peak host memory that a rank adds", mebibytes)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := p.saveStep(ctx, m, saveOrder{})
		return []float64{gb / u.Seconds, u.CPUSeconds / gb, u.PeakMiB}, err
	}, direct, direct.beside("CPU", cpuPerGB), memory)
	through := &row{Name: "Penstock, through snapshots", Role: ours, Unit: gbps, cold: true}
	released := through.beside("until the last rank is released", gbps)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := p.saveStep(ctx, m, saveOrder{Snapshot: true})
		return []float64{gb / u.Seconds, gb / u.ReleasedSeconds}, err
	}, through, released)
	for _, r := range []*row{disk, theirs, tenth, direct, through} {
		r.slow = true
	}
	alone, err := p.addLoneSnapshot(ctx, c, m)
	p.want(
		ratioAtLeast(p.title, direct, 0.95, "the disk's write rate", disk),
		ratioAtLeast(p.title+", through snapshots", through, 0.95, "the disk's write rate", disk),
		ratioAtLeast(p.title, direct, 2.5, "PyTorch's distributed checkpoint", theirs),
		ratioAtLeast(p.title+": four snapshots on one GPU", released, 0.85, "the link", link),
		ratioAtLeast(p.title+": a snapshot with the GPU to itself", alone, 0.85, "the link", link),
		goal{work: p.title, text: "the host memory of a tenth, within 10%", row: memory, lowestOf: []*row{tenth}, holds: atMost(1.1)},
	)
	return err
}

// addLoneSnapshot is a rank as it usually is, with a GPU and a link of its own. The save is called off once it releases.
func (p *plan) addLoneSnapshot(ctx context.Context, c *card, m *model) (*row, error) {
	own, s := *m, share{0, savingWorld}
	own.Dir = filepath.Join(m.Dir, "alone")
	rank, err := c.newSavingRank(ctx, &own, s, checkpoint.Config{World: 1}, &p.cleanup)
	if err != nil {
		return nil, err
	}
	return p.add(speed(ours, "Penstock, one rank's snapshot alone"), func(ctx context.Context) (float64, error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var saving *checkpoint.Saving
		rate, _ := timed(m.bytes(s), func() error {
			saving = checkpoint.StartSave(ctx, c.handle, rank.run, 0, rank.pieces, &checkpoint.SaveOptions{Snapshot: rank.snapshot})
			<-saving.Released()
			return nil
		})
		stop()
		// One that was quicker than the call finds the other ranks' pieces missing.
		if err := saving.Wait(); !errors.Is(err, context.Canceled) && !errors.Is(err, safetensors.ErrFormat) {
			return 0, err
		}
		return rate, nil
	}), nil
}

// addDCP tries each of PyTorch's settings on a tenth of the tensors, and keeps the fastest.
func (p *plan) addDCP(m *model, name string, tries ...settings) *row {
	shapes := map[string][]int64{}
	for name, t := range m.tensors {
		shapes[name] = t.Shape
	}
	save := func(ctx context.Context, s settings, order saveOrder) (usage, error) {
		order.Shapes = shapes
		u, err := p.ask(ctx, dcpRanks, job{model: m, Settings: s, Checkpoint: &order}, false)
		return u, errors.Join(err, removeAndSync(m.Dir, "dcp"))
	}
	var best settings
	return p.addLoader(speed(peer, name), m.bytes(whole), func(ctx context.Context) (u usage, err error) {
		if best != nil {
			return save(ctx, best, saveOrder{})
		}
		var failure error
		best, err = fastest(append(tries, tries[0]), func(s settings) (float64, error) {
			if failure == nil {
				u, failure = save(ctx, s, saveOrder{Tenth: true})
			}
			return 1 / u.Seconds, failure
		})
		return u, err
	})
}

// planCheckpointLoad also checks every byte of the last checkpoint that the ranks saved.
func planCheckpointLoad(ctx context.Context, p *plan) error {
	c, m, err := p.withRun(ctx)
	if err != nil {
		return err
	}
	p.title = "Cached loads with checksums, " + m.String()
	pieces, err := p.warmCheckpoint(ctx, m)
	if err != nil {
		return err
	}
	joined, err := os.MkdirTemp(p.tmpfs, "penstock-joined-")
	if err != nil {
		return err
	}
	p.cleanup.add(func() error { return os.RemoveAll(joined) })
	all, err := safetensors.Load(ctx, c.handle, pieces, nil)
	if err != nil {
		return err
	}
	err = safetensors.Save(ctx, c.handle, joined, all.Tensors, &safetensors.SaveOptions{MaxShardBytes: maxShardBytes})
	if err := errors.Join(err, all.Free()); err != nil {
		return err
	}

	add := func(r *row, path string, s share, verify safetensors.Verify) *row {
		opts := s.options()
		if opts == nil {
			opts = &safetensors.LoadOptions{}
		}
		opts.Verify = verify
		return p.addLoader(r, m.bytes(s), func(ctx context.Context) (usage, error) {
			got, u, err := c.load(ctx, path, opts)
			if err != nil {
				return u, err
			}
			if verify != safetensors.VerifyNone && got.Unverified > 0 {
				err = fmt.Errorf("%d bytes went unverified", got.Unverified)
			}
			return u, errors.Join(err, c.verifyModel(ctx, m, s, got))
		})
	}
	unverified := add(speed(ours, "Whole tensors from tmpfs, unverified"), joined, whole, safetensors.VerifyNone)
	verified := add(speed(ours, "Whole tensors from tmpfs, verified"), joined, whole, safetensors.VerifyAuto)
	slow := func(name string) *row { return &row{Name: name, Role: ours, Unit: gbps, slow: true, cold: true} }
	one := add(slow("Four ranks' pieces to one rank, verified"), pieces, whole, safetensors.VerifyAuto)
	add(slow("Four ranks' pieces to one rank of four, verified"), pieces, share{1, savingWorld}, safetensors.VerifyAuto)
	add(slow("Four ranks' pieces to one rank of eight, with VerifyAll"), pieces, oneRank, safetensors.VerifyAll)
	p.want(
		ratioAtLeast(p.title, verified, 0.9, "an unverified load", unverified),
		goal{work: p.title, text: "none; four ranks' pieces put together", row: one},
	)
	return nil
}

// warmCheckpoint returns the path of the last one, which it saves if there is none.
func (p *plan) warmCheckpoint(ctx context.Context, m *model) (string, error) {
	c, err := checkpoint.Latest(ctx, m.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := p.saveStep(ctx, m, saveOrder{}); err != nil {
			return "", err
		}
		c, err = checkpoint.Latest(ctx, m.Dir)
	}
	if err != nil {
		return "", err
	}
	names, err := filepath.Glob(filepath.Join(c.Path, "*.safetensors"))
	if err != nil {
		return "", err
	}
	var shards model
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return "", err
		}
		file, err := measure.Open(name, info.Size(), 0)
		if err != nil {
			return "", err
		}
		p.cleanup.add(file.Close)
		shards.files = append(shards.files, file)
	}
	return c.Path, shards.warm(ctx)
}
