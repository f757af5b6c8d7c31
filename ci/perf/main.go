// Perf measures Penstock beside the machine's ceilings and its peers, and judges it against its targets.
// It exits with status 1 if a target is missed or Penstock fails. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func main() {
	if device := os.Getenv(rankVariable); device != "" {
		if err := serveAsRank(context.Background(), device); err != nil {
			log.Fatal(err)
		}
		return
	}
	if dir := os.Getenv(serveVariable); dir != "" {
		if err := serveFolder(dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	if dir := os.Getenv(resumeVariable); dir != "" {
		if err := resumeAsRank(context.Background(), dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "perf:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, opts); err != nil {
		fmt.Fprintln(os.Stderr, "perf:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) (err error) {
	if len(opts.render) > 0 {
		return render(opts.render, opts.page)
	}
	if opts.profile != "" {
		var file *os.File
		if file, err = os.Create(opts.profile); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	rep, err := benchmark(ctx, opts, os.Stdout)
	return errors.Join(err, rep.failure())
}

// benchmark prints and saves after each group, so that a run that is cut short keeps what it has.
func benchmark(ctx context.Context, opts options, out io.Writer) (rep report, err error) {
	r := newRig(opts, out)
	defer func() { err = errors.Join(err, r.kept.close()) }()
	for _, g := range opts.groups {
		var res *groupResult
		pprof.Do(ctx, pprof.Labels("group", g.name), func(ctx context.Context) { res = g.run(ctx, r) })
		rep.Groups = append(rep.Groups, res)
		if err := errors.Join(res.writeText(out), rep.save(opts.jsonPath), ctx.Err()); err != nil {
			return rep, err
		}
	}
	return rep, nil
}
