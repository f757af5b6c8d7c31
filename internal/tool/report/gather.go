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

// A Program is a kind of binary, which decides what the report can ask of it.
type Program int

// The kinds.
const (
	Penstock      Program = iota // the command, which also examines the GPUs and the storage
	WithTrials                   // a user's program that calls package check
	WithoutTrials                // any other, which is never run
)

// A Subject is a binary to report on, and the machine that it is on.
type Subject struct {
	Host     probe.Host
	Ops      []*builder.Op
	Detect   func() *builder.Plan // nil means builder.Detect
	Building bool                 // the reader has the sources and is building them, and not only running the binary
	Program  Program
	Binary   string        // the full path of the program that tries the ops
	NoBinary error         // why there is none
	Deadline time.Duration // for each child; zero means [Deadline]
}

func (s Subject) machine() machine.Host {
	return machine.Host{Host: sysinfo.Host{Root: s.Host.Root, Getenv: s.Host.Getenv}}
}

// Gather makes the whole report. What it finds is never an error: only a bad folder and an interruption are.
func Gather(ctx context.Context, s Subject, o Options) (*Report, error) {
	if s.Detect == nil {
		s.Detect = func() *builder.Plan { return builder.Detect(ctx, s.Host, s.Ops...) }
	}
	if s.Program != Penstock {
		return gatherOwn(ctx, s, o)
	}
	host := s.machine()
	driver, settings, read := try(AskDriver), try(AskSettings), &question{}
	questions, ops := []*question{driver, settings}, map[string]*question{}
	for _, op := range s.Ops {
		ops[op.Name] = try(op.Name)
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
			read = try(AskRead, dir.sample)
			questions = append(questions, read)
		}
	}

	var (
		wg   sync.WaitGroup
		plan *builder.Plan
	)
	wg.Go(func() { plan = s.Detect() })
	if s.NoBinary == nil {
		wg.Go(func() { askAll(ctx, s.Binary, cmp.Or(s.Deadline, Deadline), questions) })
	}
	limits := host.Limits()
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	r := fromPlan(plan, s)
	r.recordLibrary("cuda", driver.answer.Library, s.Building)
	r.recordLibrary("cufile", settings.answer.Library, s.Building)
	r.recordDriver(host, driver)
	r.GPUDirect = host.GPUDirect(withVerdict(host.Settings(), settings))
	r.noVerdict = cmp.Or(settings.answer.Reason, "it could not be asked")
	r.Limits, r.Dir = limits, dir
	if s.NoBinary != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("Built and usable are unknown: %v.", s.NoBinary))
	} else {
		origin, _ := ReadOrigin(s.Binary) // it only chooses among remedies
		r.recordOps(s, origin, ops)
	}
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

// recordLibrary shows the file that the binary opened, which may be at a path that was recorded when it was built.
// Someone who is building sees first the file that the next build would record.
func (r *Report) recordLibrary(name string, opened *probe.Find, building bool) {
	found := r.Libraries[name]
	if opened == nil || found.Found() && (building || sameFile(found.Path, opened.Path)) {
		return
	}
	r.Libraries[name] = probe.Find{Path: opened.Path, Source: "opened by the binary", Version: opened.Version, Rejected: found.Rejected}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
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
