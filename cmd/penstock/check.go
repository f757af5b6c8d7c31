package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/report"
)

var checkCommand = command{
	name:    "check",
	summary: "Report what this machine can build and run, and what to do about the rest",
	usage:   "[--dir DIR] [--require LIST] [--verbose] [--json | --labels]",
	example: "penstock check --dir /mnt/nvme --require cuda,gds-direct",
	setup: func(fs *pflag.FlagSet) runFunc {
		var o report.Options
		fs.StringVar(&o.Dir, "dir", "", "also examine the folder `DIR`, with a real read")
		fs.StringArrayVar(&o.Require, "require", nil, "exit 1 unless all in `LIST` are usable: ops or gds-direct, with commas")
		fs.BoolVarP(&o.Verbose, "verbose", "v", false, "add every command that was run, and its output")
		fs.BoolVar(&o.JSON, "json", false, "print the report as JSON")
		fs.BoolVar(&o.Labels, "labels", false, "print a Node Feature Discovery feature file")
		return func(ctx context.Context, env *environment, args []string) error {
			if err := refuseArguments(args); err != nil {
				return err
			}
			if fs.Changed("dir") && o.Dir == "" {
				return usageErrorf("--dir needs a folder")
			}
			s := report.Subject{Ops: builder.Ops()}
			if err := o.Validate(s); err != nil {
				return usageError{err}
			}
			s.Binary, s.NoBinary = os.Executable()
			return report.Check(ctx, env.stdout, s, o)
		}
	},
}
