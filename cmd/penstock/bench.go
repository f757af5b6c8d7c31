package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/tool/bench"
)

var benchCommand = command{
	name:    "bench",
	summary: "Measure reads or writes beside the machine's ceilings, with the flags of DeepSpeed's ds_io",
	usage:   "--dir FOLDER [--read] [--size SIZE] [--device N|host] [flags]",
	example: "penstock bench --dir /mnt/nvme --size 4G --read --device 0\n" +
		"penstock bench --dir /mnt/nvme --read --random --block-size 4K --json",
	setup: func(fs *pflag.FlagSet) runFunc {
		var opts benchOptions
		opts.declare(fs)
		return opts.run
	},
}

func (o *benchOptions) run(ctx context.Context, env *environment, args []string) error {
	setup, work, err := o.resolve(env, args)
	if err != nil {
		return err
	}
	rig, err := bench.NewRig(ctx, setup)
	if err != nil {
		return err
	}
	loops := bench.Loops{WarmUp: int(o.warmupLoops), Timed: int(o.loops)}
	status := newStatusLine(env.stderr)
	status.show("preparing")
	result, err := rig.Run(ctx, work, loops, func(loop int) {
		status.show(fmt.Sprintf("loop %d of %d", loop+1, loops.WarmUp+loops.Timed))
	})
	status.show("")
	handles := rig.Describe()
	if err := errors.Join(err, rig.Close()); err != nil {
		return err
	}
	if result.Cached && work.Residency != bench.Cached {
		fmt.Fprintf(env.stderr, "penstock: %s, so these are cached reads\n", bench.ErrStaysCached)
	}
	report := newBenchReport(setup, work, handles, result)
	if o.json {
		return writeJSON(env.stdout, report)
	}
	return writeText(env.stdout, report.text())
}
