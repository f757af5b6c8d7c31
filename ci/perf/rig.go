package main

import (
	"context"
	"io"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A rig is what the groups share. Each part is made when a group first needs it.
type rig struct {
	options
	kept        closers
	card        *card
	big, onDisk *measure.File
	versions    map[string]string
	models      map[string]*model
	teams       map[team]func() ([]*program.Session, error)
	progress    io.Writer
}

func newRig(opts options, progress io.Writer) *rig {
	return &rig{
		options: opts, progress: progress,
		versions: map[string]string{}, models: map[string]*model{}, teams: map[team]func() ([]*program.Session, error){},
	}
}

func (r *rig) noteVersion(name, version string) { r.versions[name] = version }

func (r *rig) needCard() (_ *card, err error) {
	if r.card == nil {
		r.card, err = newCard(r.device, max(r.size, r.diskSize), &r.kept)
	}
	return r.card, err
}

// needFile makes *file, unless an earlier group has.
func (r *rig) needFile(ctx context.Context, file **measure.File, size int64, seed measure.Pattern) (_ *measure.File, err error) {
	if *file == nil {
		if *file, err = measure.Create(ctx, r.dir, size, seed); err != nil {
			return nil, err
		}
		r.kept.add((*file).Remove)
	}
	return *file, nil
}

// cachedFile returns the large file, which will be warmed before each run.
func (p *plan) cachedFile(ctx context.Context) (*measure.File, error) {
	file, err := p.needFile(ctx, &p.big, p.size, 1)
	p.before = file.Warm
	return file, err
}

// diskFile returns the smaller file, which will be evicted before each run.
func (p *plan) diskFile(ctx context.Context) (*measure.File, error) {
	file, err := p.needFile(ctx, &p.onDisk, p.diskSize, 2)
	p.before = func(context.Context) error { return file.Evict() }
	p.rounds = p.diskRounds
	return file, err
}

// onGPU returns the GPU and a file. The GPU comes first, so that no file is written in vain.
func (p *plan) onGPU(ctx context.Context, file func(context.Context) (*measure.File, error)) (*card, *measure.File, error) {
	c, err := p.needCard()
	if err != nil {
		return nil, nil, err
	}
	f, err := file(ctx)
	return c, f, err
}

func (p *plan) addCeiling(name string, c *measure.Ceiling) *row {
	r := speed(ceiling, name)
	return p.add(r, func(ctx context.Context) (float64, error) {
		rate, err := c.Run(ctx)
		r.Note = c.Shape().String()
		return float64(rate), err
	})
}
