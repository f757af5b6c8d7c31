package report

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

// A Subject is a machine to report on.
type Subject struct {
	Host     probe.Host
	Ops      []*builder.Op
	Detect   func() *builder.Plan // nil means builder.Detect
	Binary   string               // the full path of the program that tries the ops
	NoBinary error                // why there is none
	Deadline time.Duration        // for each child; zero means [Deadline]
}

// Gather makes the whole report. What it finds is never an error: only a bad folder and an interruption are.
func Gather(ctx context.Context, s Subject, o Options) (*Report, error) {
	host := machine.Host{Host: sysinfo.Host{Root: s.Host.Root, Getenv: s.Host.Getenv}}
	driver, settings, read := &question{args: []string{AskDriver}}, &question{args: []string{AskSettings}}, &question{}
	questions, ops := []*question{driver, settings}, map[string]*question{}
	for _, op := range s.Ops {
		ops[op.Name] = &question{args: []string{op.Name}}
		questions = append(questions, ops[op.Name])
	}
	var dir *Dir
	if o.Dir != "" {
		var err error
		if dir, err = openDir(s.Host.Root, o.Dir); err != nil {
			return nil, err
		}
		defer dir.clean()
		if dir.sample != "" {
			read.args = []string{AskRead, dir.sample}
			questions = append(questions, read)
		}
	}

	var (
		wg   sync.WaitGroup
		plan *builder.Plan
	)
	if s.Detect == nil {
		s.Detect = func() *builder.Plan { return builder.Detect(ctx, s.Host, s.Ops...) }
	}
	wg.Go(func() { plan = s.Detect() })
	if s.NoBinary == nil {
		wg.Go(func() { askAll(ctx, s.Binary, cmp.Or(s.Deadline, Deadline), questions) })
	}
	system, limits := host.System(), host.Limits()
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	r := fromPlan(plan, system)
	r.GPUDirect = host.GPUDirect(withVerdict(host.Settings(), settings))
	r.noVerdict = cmp.Or(settings.answer.Reason, "it could not be asked")
	r.Limits, r.Dir = limits, dir
	if s.NoBinary != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("Built and usable are unknown: %v.", s.NoBinary))
	} else {
		r.recordOps(s.Binary, ops)
	}
	r.recordDriver(host, driver)
	where, transfer := os.TempDir(), (*Transfer)(nil)
	if q := ops[builder.GDS.Name]; q != nil {
		transfer = q.answer.Transfer
	}
	if dir != nil {
		dir.record(host.Storage(dir.Path, r.GPUs), read)
		where, transfer = dir.Path, &dir.Transfer
	}
	r.judgeVersions(host.Module())
	r.judgeGPUs()
	r.judgeGPUDirect(host.Module())
	r.judgeDMA(where, transfer)
	r.judgeLimits()
	r.judgeDir()
	if o.Verbose {
		r.recordCommands(plan, questions)
	}
	return r, nil
}

func (r *Report) recordOps(binary string, questions map[string]*question) {
	var failure error
	for i := range r.Ops {
		if q := questions[r.Ops[i].Name]; q != nil && q.err == nil {
			r.Ops[i].record(r.localAnswer(q.answer))
			r.Ops[i].referToRequired(questions)
		} else if q != nil {
			failure = q.err
		}
	}
	if failure != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("%s could not be asked: %v", binary, failure))
	}
}

func (r *Report) recordDriver(host machine.Host, q *question) {
	d := cmp.Or(q.answer.Driver, &Driver{})
	r.GPUs, r.nvmlError = host.GPUs(d.GPUs), cmp.Or(q.answer.Reason, d.NVMLError)
	r.Versions = Versions{
		Toolkit: r.CUDAHome.Version, CuFile: r.Libraries["cufile"].Version,
		Driver: cmp.Or(host.Module().Version, d.Version), DriverCUDA: d.CUDA,
	}
}

func (r *Report) recordCommands(plan *builder.Plan, questions []*question) {
	seen := map[*probe.Trial]bool{} // the ops share the trial of a broken compiler
	for _, result := range plan.Results {
		for _, t := range result.Trials {
			if t != nil && !seen[t] && len(t.Command) > 0 {
				r.Commands, seen[t] = append(r.Commands, logged(t.Command, t.Output, t.Err)), true
			}
		}
	}
	for _, q := range questions {
		if q.log.Args != nil {
			r.Commands = append(r.Commands, q.log)
		}
	}
}
