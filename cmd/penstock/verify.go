package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tool/model"
)

var verifyCommand = command{
	name:    "verify",
	summary: "Read all of a model, a checkpoint or a run, and name each tensor that differs from its checksums",
	usage:   "PATH|ADDRESS [--device N|host] [--mode auto|direct|cufile|staged] [--config FILE] [--variant NAME] [--fill-cache] [--json]",
	example: "penstock verify runs/llama/step-00001000\npenstock verify s3://bucket/models/llama --json",
	setup: func(fs *pflag.FlagSet) runFunc {
		var opts verifyOptions
		opts.memory.declareOnHost(fs)
		opts.input.declareForReading(fs)
		fs.BoolVar(&opts.json, "json", false, "print the report as JSON")
		return opts.run
	},
}

type verifyOptions struct {
	memory memoryFlags
	input  inputFlags
	json   bool
}

// A verifyReport is what verify prints. Its JSON fields are a promise to scripts.
type verifyReport struct {
	Schema int    `json:"schema"`
	Path   string `json:"path"`
	Device string `json:"device"`
	speed
	Tensors    int      `json:"tensors"`
	Checksums  bool     `json:"checksums"`
	Unverified int64    `json:"unverified_bytes"`
	Damaged    []damage `json:"damaged"`
}

type damage struct {
	Tensor string `json:"tensor"`
	Error  string `json:"error"`
}

// arrived is the progress of a model's tensors.
type arrived struct{ done atomic.Int64 }

func (a *arrived) Progress() int64 { return a.done.Load() }

func (a *arrived) set(done, _ int64) { a.done.Store(done) }

// whileShowing draws a bar while work reads total bytes, and times it.
func whileShowing(env *environment, total int64, work func(onProgress func(done, total int64)) error) (time.Duration, error) {
	var progress meter
	var bytes arrived
	progress.watch(&bytes)
	defer progress.show(env.stderr, total)()
	start := time.Now()
	err := work(bytes.set)
	return time.Since(start), err
}

func (o *verifyOptions) run(ctx context.Context, env *environment, args []string) error {
	if len(args) == 0 {
		return usageErrorf("name a model or a checkpoint")
	}
	if err := errors.Join(refuseArguments(args[1:]), o.memory.validate()); err != nil {
		return err
	}
	in, err := o.input.open(ctx, env, args[0])
	if err != nil {
		return err
	}
	in.runFirst = true
	r, err := o.verify(ctx, env, in)
	if run, ok := errors.AsType[runError](err); ok {
		return o.verifyRun(ctx, env, run)
	} else if err != nil {
		return err
	}
	if o.json {
		err = writeJSON(env.stdout, r)
	} else {
		err = writeText(env.stdout, r.text())
	}
	if err == nil && len(r.Damaged) > 0 {
		return fmt.Errorf("%s is damaged, in %s", r.Path, describeDamaged(r.Damaged))
	}
	return err
}

func (o *verifyOptions) verify(ctx context.Context, env *environment, in input) (_ *verifyReport, err error) {
	src, contents, err := env.openModel(ctx, in)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	mem, err := o.memory.openOnHost(env)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, mem.Close()) }()
	r := &verifyReport{Schema: 1, Path: in.address, Device: mem.id(), Tensors: len(contents.Tensors), Checksums: contents.Checksums, Damaged: []damage{}}
	total := bytesOf(contents.Tensors)
	elapsed, err := whileShowing(env, total, func(onProgress func(done, total int64)) error {
		return r.readAll(ctx, mem, src, contents, onProgress)
	})
	r.speed = speedOf(total, elapsed)
	return r, in.explain(err)
}

// verifyRun goes on after a damaged step, so that the user learns which one to resume from.
func (o *verifyOptions) verifyRun(ctx context.Context, env *environment, run runError) error {
	r, err := listRun(ctx, run)
	var damaged int
	for i := 0; i < len(r.Steps) && err == nil; i++ {
		s := &r.Steps[i]
		if s.Error == "" {
			err = o.verifyStep(ctx, env, run.steps[i].Path, s)
		}
		if s.Error != "" || len(s.Damaged) > 0 {
			damaged++
		}
	}
	if err == nil {
		err = r.write(env, o.json, "verified")
	}
	if err == nil && damaged > 0 {
		return fmt.Errorf("%s has %s", r.Path, english.Plural(damaged, "damaged step", ""))
	}
	return err
}

func (o *verifyOptions) verifyStep(ctx context.Context, env *environment, path string, s *stepReport) error {
	in, err := o.input.open(ctx, env, path)
	if err != nil {
		return err
	}
	r, err := o.verify(ctx, env, in)
	switch {
	case errors.Is(err, weights.ErrFormat) || errors.Is(err, weights.ErrChecksum):
		s.Error = err.Error()
	case err != nil:
		return err
	default:
		s.Damaged = r.Damaged
	}
	return nil
}

func (r *verifyReport) readAll(ctx context.Context, mem memory, src *weights.Source, contents *weights.Contents, onProgress func(done, total int64)) error {
	named := map[string]bool{}
	opts := weights.LoadOptions{Verify: model.Strictest(contents), OnProgress: onProgress, OnDamage: func(t weights.Info, err error) error {
		if !named[t.Name] {
			named[t.Name], r.Damaged = true, append(r.Damaged, damage{t.Name, err.Error()})
		}
		return nil
	}}
	for batch, err := range model.Stream(ctx, src, mem.Handle(), model.Whole(contents.Tensors), opts) {
		if err != nil {
			return err
		}
		for _, t := range batch {
			r.Unverified += t.Unverified
		}
	}
	return nil
}

func describeDamaged(all []damage) string {
	if len(all) == 1 {
		return fmt.Sprintf("tensor %q", shorten(all[0].Tensor))
	}
	return fmt.Sprintf("tensor %q and %d more", shorten(all[0].Tensor), len(all)-1)
}

func (r *verifyReport) text() string {
	var b strings.Builder
	for _, d := range r.Damaged {
		fmt.Fprintln(&b, printable(d.Error))
	}
	fmt.Fprintf(&b, "Read %s of %s: %s\n", english.Plural(r.Tensors, "tensor", ""), printable(r.Path), r.speed)
	switch {
	case len(r.Damaged) > 0:
	case r.Checksums && r.Unverified == 0:
		b.WriteString("Every byte matches its checksum.\n")
	case r.Unverified == 0 && r.Bytes > 0:
		b.WriteString("Every file matches the hash that its source states.\n")
	case r.Unverified == r.Bytes:
		b.WriteString("It has no checksums, so only its structure was checked. 'penstock convert' adds them.\n")
	default:
		fmt.Fprintf(&b, "Some of its files have no checksums: %d bytes are unverified, and the rest match.\n", r.Unverified)
	}
	return b.String()
}
