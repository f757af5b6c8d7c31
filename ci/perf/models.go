package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

var (
	penstockRanks   = team{library: string(ours), size: worldSize}
	penstockAlone   = team{library: string(ours), size: 1}
	baselineAlone   = team{library: baselineLibrary, size: 1}
	pythonRanks     = team{library: "safetensors", size: worldSize}
	loadFile        = team{library: "safetensors", size: 1}
	fastSafetensors = team{library: "fastsafetensors", size: 1}
	instantTensor   = team{library: "instanttensor", size: 1}
	runAIStreamer   = team{library: "runai_model_streamer", size: 1}
	fromPython      = team{library: "penstock.torch", size: 1}
	pretrained      = team{library: "transformers", size: 1}
	kvikIO          = team{library: "kvikio", size: 1}
)

// withModel returns the GPU and a model, which will be warmed before each run. The teams start meanwhile.
func (p *plan) withModel(ctx context.Context, name string, teams ...team) (c *card, m *model, err error) {
	if c, err = p.needCard(); err != nil {
		return nil, nil, err
	}
	for _, t := range teams {
		if t.library == string(ours) || !p.noPeers && (t.isPython() || p.baseline != "") {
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
func (p *plan) addTuned(name string, t team, m *model, tries ...settings) *row {
	var best settings
	return p.addLoader(speed(peer, name), m.bytes(whole), func(ctx context.Context) (u usage, err error) {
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

// addFastPeers adds the two strongest peers, on so many CPUs, or on all if that is 0.
func (p *plan) addFastPeers(m *model, cpus int) []*row {
	n := cmp.Or(cpus, runtime.GOMAXPROCS(0))
	instant := func(threads, mib int) settings { return settings{"concurrency": threads, "chunk_size": mib << 20} }
	fast := func(threads, mib int) settings {
		return settings{"max_threads": threads, "bbuf_size_kb": threads * mib << 10, "max_copy_block_size": 256 << 20}
	}
	return []*row{
		p.addTuned("InstantTensor", instantTensor.on(cpus), m, instant(max(n*3/4, 1), 2), instant(n, 2), instant(n, 8), settings{"io_depth": n}),
		p.addTuned("fastsafetensors", fastSafetensors.on(cpus), m, fast(n, 4), fast(n, 1), fast(max(n/2, 1), 4), fast(2*n, 2)),
	}
}

// addBaseline returns nil without -baseline.
func (p *plan) addBaseline(m *model, cpus int) *row {
	if p.baseline == "" {
		return nil
	}
	return p.addLoader(speed(peer, "Penstock, the baseline"), m.bytes(whole), p.asking(baselineAlone.on(cpus), job{model: m}))
}

func planCachedModel(name string, rankOverLink, overPeers float64) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		c, m, err := p.withModel(ctx, name, loadFile, fastSafetensors, instantTensor, runAIStreamer, kvikIO, baselineAlone, fromPython)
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

		if baseline := p.addBaseline(m, 0); baseline != nil {
			p.want(ratioAtLeast(p.title+", whole", all, 1, "the baseline", baseline))
		}
		strongest := append(p.addFastPeers(m, 0),
			p.addTuned("safetensors, prefetch", loadFile, m, settings{"threads": 8}, settings{"threads": 4}, settings{"threads": 16}),
			p.addTuned("KvikIO", kvikIO, m, settings{"num_threads": 16, "task_size": 4 << 20}, settings{"num_threads": 8, "task_size": 4 << 20},
				settings{"num_threads": 16, "task_size": 1 << 20}))
		streamer := p.addTuned("Run:ai Model Streamer", runAIStreamer, m, settings{"concurrency": 16}, settings{"concurrency": 8})
		streamer.slow, strongest = true, append(strongest, streamer)
		python, stock := p.addLoader(speed(ours, "penstock.torch.load_file"), n, p.asking(fromPython, job{model: m})), p.addLoadFile(m)
		p.want(
			ratioAtLeast(p.title+", whole", all, 0.93, "the link", link),
			ratioAtLeast(p.title+", one rank of eight", rank, rankOverLink, "the link", link),
			ratioAtLeast(p.title+", tensor by tensor", each, 0.9, "Load", all),
			ratioAtLeast(p.title+", whole", all, overPeers, "the fastest peer", strongest...),
			ratioAtLeast(p.title+", whole", all, 6, "load_file", stock),
			ratioAtLeast(p.title+", from Python", python, 0.85, "the load in Go", all),
			ratioAtLeast(p.title+", from Python", python, 1.3, "the fastest peer", append(strongest, stock)...),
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
