package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

var (
	penstockRanks   = team{string(ours), worldSize}
	pythonRanks     = team{"safetensors", worldSize}
	loadFile        = team{"safetensors", 1}
	fastSafetensors = team{"fastsafetensors", 1}
	instantTensor   = team{"instanttensor", 1}
)

// withModel returns the GPU and a model, which will be warmed before each run. The teams start meanwhile.
func (p *plan) withModel(ctx context.Context, name string, teams ...team) (c *card, m *model, err error) {
	if c, err = p.needCard(); err != nil {
		return nil, nil, err
	}
	for _, t := range teams {
		if t == penstockRanks || !p.noPeers {
			ready := p.start(ctx, t)
			defer func() { _, _ = ready() }() // the team's rows report the error
		}
	}
	m, err = p.needModel(ctx, name)
	return c, m, err
}

// needModel returns a model, which will be warmed before each run.
func (p *plan) needModel(ctx context.Context, name string) (m *model, err error) {
	if m = p.models[name]; m == nil {
		if m, err = p.openModel(ctx, name, p.dir, p.keep, &p.kept); err != nil {
			return nil, err
		}
		p.models[name] = m
	}
	p.before = m.warm
	return m, nil
}

func (p *plan) addLoadFile(m *model) *row {
	r := &row{Name: "safetensors, load_file", Role: peer, Unit: gbps, slow: true}
	return p.addLoader(r, m.bytes(whole), p.asking(loadFile, job{model: m}))
}

// addTuned adds a peer that tries each of its settings in the warm-up, and keeps the fastest.
// The first comes again at the end, since it paid for the peer's first use.
func (p *plan) addTuned(name string, t team, n int64, source func() (*model, error), tries []settings) *row {
	var best settings
	return p.addLoader(speed(peer, name), n, func(ctx context.Context) (u usage, err error) {
		if _, err := p.start(ctx, t)(); err != nil {
			return u, err
		}
		m, err := source()
		if err != nil {
			return u, err
		}
		if best != nil {
			return p.ask(ctx, t, job{model: m, Settings: best}, true)
		}
		var failure error
		best, err = fastest(append(tries, tries[0]), func(s settings) (float64, error) {
			if failure == nil { // or a peer that hangs would do so for each setting
				u, failure = p.ask(ctx, t, job{model: m, Settings: s}, false)
			}
			return 1 / u.Seconds, failure
		})
		return u, err
	})
}

func planCachedModel(name string, rankOverLink, overPeers float64) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		c, m, err := p.withModel(ctx, name, loadFile, fastSafetensors, instantTensor)
		if err != nil {
			return err
		}
		p.title = fmt.Sprintf("Cached %s model, %s", name, m)
		link, err := p.addPinnedCopy(c)
		if err != nil {
			return err
		}
		n := m.bytes(whole)
		all := p.addLoader(speed(ours, "Penstock, whole"), n, c.loadingShare(m, whole))
		rank := p.addLoader(speed(ours, "Penstock, one rank of eight"), m.bytes(oneRank), c.loadingShare(m, oneRank))
		// Verifying is slower than the link, and a clock that stopped for it would let the read-ahead work unseen.
		var warm bool
		each := p.addLoader(speed(ours, "Penstock, tensor by tensor"), n, func(ctx context.Context) (usage, error) {
			defer func() { warm = true }()
			return c.iterating(ctx, m, !warm)
		})

		var fastTries, instantTries []settings
		for _, threads := range []int{16, 8, 32} {
			for _, mib := range [][2]int{{4, 256}, {2, 64}, {1, 128}} {
				fastTries = append(fastTries, settings{"max_threads": threads, "bbuf_size_kb": threads * mib[0] << 10, "max_copy_block_size": mib[1] << 20})
			}
		}
		for _, threads := range []int{16, 12, 8} {
			for _, mib := range []int{2, 4, 8} {
				instantTries = append(instantTries, settings{"concurrency": threads, "chunk_size": mib << 20})
			}
		}
		onTmpfs := sync.OnceValues(func() (*model, error) { return p.openModel(ctx, name, p.tmpfs, false, &p.cleanup) })
		strongest := []*row{
			p.addTuned("InstantTensor, from tmpfs", instantTensor, n, onTmpfs, instantTries),
			p.addTuned("fastsafetensors", fastSafetensors, n, func() (*model, error) { return m, nil }, fastTries),
		}
		p.want(
			ratioAtLeast(p.title+", whole", all, 0.93, "the link", link),
			ratioAtLeast(p.title+", one rank of eight", rank, rankOverLink, "the link", link),
			ratioAtLeast(p.title+", tensor by tensor", each, 0.9, "Load", all),
			ratioAtLeast(p.title+", whole", all, overPeers, "the better of InstantTensor and fastsafetensors", strongest...),
			ratioAtLeast(p.title+", whole", all, 6, "load_file", p.addLoadFile(m)),
		)
		return nil
	}
}

func planUncachedModel(name string) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		c, m, err := p.withModel(ctx, name, penstockRanks, pythonRanks)
		if err != nil {
			return err
		}
		p.title, p.before, p.rounds = fmt.Sprintf("Uncached %s model, %s", name, m), m.evict, p.diskRounds
		sample := *m.files[0]
		sample.Size = min(sample.Size, 3*p.diskSize)
		disk := p.addCeiling("O_DIRECT read of the disk", measure.DirectRead(&sample))
		n := m.bytes(whole)
		all := p.addDiskLoader(ours, "Penstock, whole", n, c.loadingShare(m, whole))
		ranks := p.addDiskLoader(ours, "Penstock, eight ranks at once", n, p.asking(penstockRanks, job{model: m}))
		python := p.addDiskLoader(peer, "safetensors, eight ranks at once", n, p.asking(pythonRanks, job{model: m}))
		alone := p.addDiskLoader(ours, "Penstock, one rank alone", m.spannedBytes(oneRank), c.loadingShare(m, oneRank))
		each := p.addDiskLoader(ours, "Penstock, tensor by tensor", n, func(ctx context.Context) (usage, error) { return c.iterating(ctx, m, true) })
		eight := p.title + ", eight ranks at once"
		p.want(
			ratioAtLeast(p.title+", whole", all.rate, 0.95, "the disk's rate", disk),
			ratioAtLeast(p.title+", tensor by tensor", each.rate, 0.9, "Load", all.rate),
			goal{work: eight, text: "at most 1.02x the model's size from the disk", row: ranks.read, holds: atMost(1.02)},
			goal{work: eight, text: "at most 1.05x the time of a whole load", row: ranks.time, lowestOf: []*row{all.time}, holds: atMost(1.05)},
			goal{work: eight, text: "no slower than Python", row: ranks.time, lowestOf: []*row{python.time}, holds: atMost(1)},
			ratioAtLeast(p.title+", one rank alone: its row slices, and its column-cut tensors whole", alone.rate, 0.9, "the disk's rate", disk),
		)
		return nil
	}
}

func planSmallTensors(ctx context.Context, p *plan) error {
	c, m, err := p.withModel(ctx, "small", loadFile)
	if err != nil {
		return err
	}
	p.title = "Cached small tensors, " + m.String()
	all := p.addLoader(speed(ours, "Penstock"), m.bytes(whole), c.loadingShare(m, whole))
	p.want(ratioAtLeast(p.title, all, 4, "load_file", p.addLoadFile(m)))
	return nil
}
