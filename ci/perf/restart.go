package main

import (
	"context"
	"fmt"

	"github.com/penstock-go/penstock/aio"
)

// planRestart times a load of an uncached model, and then one by another process with the page cache as the first left it.
func planRestart(ctx context.Context, p *plan) error {
	c, m, err := p.withModel(ctx, "moe", penstockAlone, loadFile, fromPython)
	if err != nil {
		return err
	}
	p.title, p.before, p.rounds = fmt.Sprintf("First load and restart of the moe model, %s", m), m.evict, p.diskRounds
	link, err := p.addPinnedCopy(c)
	if err != nil {
		return err
	}
	gigabytes := float64(m.bytes(whole)) / 1e9
	add := func(who role, name string, loads ...loader) (rows []*row) {
		for _, which := range []string{": first load", ": restart"}[:len(loads)] {
			rows = append(rows, &row{Name: name + which, Role: who, Unit: gbps, cold: true})
		}
		p.addMany(func(ctx context.Context) (rates []float64, _ error) {
			for _, load := range loads {
				u, err := load(ctx)
				if err != nil {
					return nil, err
				}
				rates = append(rates, gigabytes/u.Seconds)
			}
			return rates, nil
		}, rows...)
		return rows
	}
	direct := add(ours, "Penstock with CacheDirect", c.withCache(aio.CacheDirect).loadingShare(m, whole))
	mine := add(ours, "Penstock", c.loadingShare(m, whole), p.asking(penstockAlone, job{model: m}))
	python := add(peer, "safetensors, load_file", p.asking(loadFile, job{model: m}), p.asking(loadFile, job{model: m}))
	fromPackage := add(ours, "penstock.torch.load_file", p.asking(fromPython, job{model: m}), p.asking(fromPython, job{model: m}))
	p.want(
		ratioAtLeast("First load, which fills the page cache", mine[0], 0.92, "a direct load", direct[0]),
		ratioAtLeast("First load, which fills the page cache", mine[0], 1, "Python's first load", python[0]),
		ratioAtLeast("Restart", mine[1], 0.9, "the link", link),
		ratioAtLeast("Restart", mine[1], 5, "Python's restart", python[1]),
		ratioAtLeast("First load from Python", fromPackage[0], 1, "that of safetensors", python[0]),
		ratioAtLeast("Restart from Python", fromPackage[1], 0.85, "a restart in Go", mine[1]),
	)
	return nil
}
