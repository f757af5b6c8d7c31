package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A group is rows that take turns. It holds every ceiling and peer that its targets refer to.
type group struct {
	name    string
	charted bool
	plan    func(ctx context.Context, p *plan) error
}

// Start-up comes first, as it must see the process before any peer has loaded libcufile.
// The groups that need a model cached come before the one that evicts it.
var allGroups = []group{
	{"startup", false, planStartup},
	{"cached", true, planCached},
	{"memory", false, planMemory},
	{"busy", false, planBusy},
	{"uncached", true, planUncached},
	{"write", true, planWrite},
	{"swap-gpu", false, planSwap("GPU", true)},
	{"swap-host", false, planSwap("Host", false)},
	{"products", false, planProducts},
	{"dense-cached", true, planCachedModel("dense", 0.75, 1.3)},
	{"moe-cached", true, planCachedModel("moe", 0.55, 1.7)},
	{"dense-pretrained", false, planPretrained("dense", 4)},
	{"moe-pretrained", false, planPretrained("moe", 2)},
	{"dense-verified", false, planVerifiedRank("dense")},
	{"moe-verified", false, planVerifiedRank("moe")},
	{"dense-2-cpus", true, planFewCPUs(2)},
	{"dense-4-cpus", true, planFewCPUs(4)},
	{"dense-to-host", false, planToHost},
	{"python-small", false, planSmallFile},
	{"python-pt", false, planPyTorchFile},
	{"python-dcp", false, planPythonDCP},
	{"python-aio", false, planAIOHandle},
	{"python-gds", false, planGDSHandle},
	{"dense-memory", false, planModelMemory},
	{"remote-http", false, planNearServer(false)},
	{"remote-tls", false, planNearServer(true)},
	{"remote-far", false, planFarServer},
	{"remote-rank", false, planRemoteRank},
	{"remote-memory", false, planRemoteMemory},
	{"remote-hub", false, planHubLoad(true)},
	{"remote-hub-host", false, planHubLoad(false)},
	{"remote-pull", false, planPull},
	{"remote-minio", false, planMinIO},
	{"dense-uncached", true, planUncachedModel("dense")},
	{"moe-uncached", true, planUncachedModel("moe")},
	{"moe-restart", false, planRestart},
	{"small-tensors", false, planSmallTensors},
	{"gguf", false, planGGUF},
	{"save", true, planSave},
	{"checkpoint-save", false, planCheckpointSave},
	{"checkpoint-load", false, planCheckpointLoad},
	{"checkpoint-s3", false, planCheckpointS3},
	{"checkpoint-scale", false, planCheckpointScale},
	{"export", false, planExport},
	{"host-read", true, planHostRead},
	{"host-write", true, planHostWrite},
	{"host-random", true, planHostRandom},
	{"host-small", false, planHostSmall},
}

func groupNames() (names []string) {
	for _, g := range allGroups {
		names = append(names, g.name)
	}
	return names
}

// A plan collects a group's trials and targets.
type plan struct {
	*rig
	title   string
	rounds  int
	before  func(ctx context.Context) error // puts the page cache in order before each run
	rows    []*row
	trials  []measure.Trial
	owners  [][]*row // the rows that each trial fills
	targets []goal
	cleanup closers
}

// slowTrial is the length from which a trial prints its figures at once, in case the run is cut short.
const slowTrial = 500 * time.Millisecond

// A trial runs once, and returns its row's figure.
type trial func(ctx context.Context) (float64, error)

// add enters a row. The first call of run is a warm-up, unless the row is cold.
func (p *plan) add(r *row, run trial) *row {
	p.addMany(func(ctx context.Context) ([]float64, error) {
		figure, err := run(ctx)
		return []float64{figure}, err
	}, r)
	return r
}

// addMany enters a trial that gives a figure for each of several rows. The first row sets its schedule.
func (p *plan) addMany(run func(ctx context.Context) ([]float64, error), rows ...*row) {
	lead := rows[0]
	if p.skip != nil && p.skip.MatchString(lead.Name) {
		return
	}
	p.rows = append(p.rows, rows...)
	if lead.Role == peer && p.noPeers {
		lead.Error = "left out by -no-peers"
		return
	}
	round := -1
	p.owners = append(p.owners, rows)
	p.trials = append(p.trials, func(ctx context.Context) (_ measure.Rate, err error) {
		round++
		if round == 0 && lead.cold || lead.slow && round > p.diskRounds {
			return 0, nil
		}
		start := time.Now()
		if p.before != nil {
			if err := p.before(ctx); err != nil {
				return 0, err
			}
		}
		var figures []float64
		pprof.Do(ctx, pprof.Labels("row", lead.Name), func(ctx context.Context) { figures, err = run(ctx) })
		var taken []string
		if err != nil {
			taken = append(taken, err.Error())
		} else if round > 0 {
			for i, r := range rows {
				r.Samples, taken = append(r.Samples, figures[i]), append(taken, r.Unit.format(figures[i]))
			}
		}
		if elapsed := time.Since(start); err != nil || elapsed > slowTrial {
			fmt.Fprintf(p.progress, "  round %d, %s (%.1f s): %s\n", round, lead.Name, elapsed.Seconds(), strings.Join(taken, ", "))
		}
		return 0, err
	})
}

// want drops a target that refers to a row which -skip left out.
func (p *plan) want(targets ...goal) {
	skipped := func(r *row) bool { return !slices.Contains(p.rows, r) }
	for _, t := range targets {
		if !slices.ContainsFunc(slices.Concat([]*row{t.row}, t.lowestOf, t.bestOf), skipped) {
			p.targets = append(p.targets, t)
		}
	}
}

func (g group) run(ctx context.Context, r *rig) *groupResult {
	start := time.Now()
	p := &plan{rig: r, title: g.name, rounds: r.rounds}
	res := &groupResult{Name: g.name, Charted: g.charted, Date: start.UTC().Truncate(time.Second)}
	err := g.plan(ctx, p)
	if err == nil {
		for i, outcome := range measure.Interleave(ctx, p.rounds, p.trials) {
			if ctx.Err() != nil && errors.Is(outcome.Err, ctx.Err()) {
				outcome.Err = nil // the rounds that it finished stand
			}
			for _, row := range p.owners[i] {
				row.finish(outcome.Err)
			}
		}
		res.Rows = p.rows
		for _, t := range p.targets {
			res.Checks = append(res.Checks, t.judge())
		}
	}
	if err = errors.Join(err, ctx.Err(), p.cleanup.close()); err != nil {
		res.Error = err.Error()
	}
	res.Title, res.Machine, res.Seconds = p.title, r.describe(), time.Since(start).Seconds()
	return res
}

// closers are run last first.
type closers []func() error

func (c *closers) add(release func() error) { *c = append(*c, release) }

func (c *closers) close() (err error) {
	for _, release := range slices.Backward(*c) {
		err = errors.Join(err, release())
	}
	*c = nil
	return err
}
