package main

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"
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
var allGroups = []group{
	{"startup", false, planStartup},
	{"cached", true, planCached},
	{"memory", false, planMemory},
	{"busy", false, planBusy},
	{"uncached", true, planUncached},
	{"write", true, planWrite},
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
	targets []target
	cleanup closers
}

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
	p.rows = append(p.rows, rows...)
	lead := rows[0]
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
		if p.before != nil {
			if err := p.before(ctx); err != nil {
				return 0, err
			}
		}
		var figures []float64
		pprof.Do(ctx, pprof.Labels("row", lead.Name), func(ctx context.Context) { figures, err = run(ctx) })
		if err == nil && round > 0 {
			for i, r := range rows {
				r.Samples = append(r.Samples, figures[i])
			}
		}
		return 0, err
	})
}

func (p *plan) want(targets ...target) { p.targets = append(p.targets, targets...) }

func (g group) run(ctx context.Context, r *rig) *groupResult {
	start := time.Now()
	p := &plan{rig: r, title: g.name, rounds: r.rounds}
	res := &groupResult{Name: g.name, Charted: g.charted, Date: start.UTC().Truncate(time.Second)}
	err := g.plan(ctx, p)
	if err == nil {
		for i, outcome := range measure.Interleave(ctx, p.rounds, p.trials) {
			for _, row := range p.owners[i] {
				row.finish(outcome.Err)
			}
		}
		res.Rows = p.rows
		for _, t := range p.targets {
			res.Checks = append(res.Checks, t.judge())
		}
	}
	if err = errors.Join(err, p.cleanup.close()); err != nil {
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
