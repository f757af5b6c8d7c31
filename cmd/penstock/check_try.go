package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/csrc/kaio"
	"github.com/penstock-go/penstock/csrc/uring"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// tryCommand is the child that `check` starts for each op, so that a vendor library cannot take the report down.
var tryCommand = command{
	name:    report.TryCommand,
	summary: "Try one op for `penstock check`",
	usage:   "OP",
	example: "penstock try async_io",
	hidden:  true,
	setup:   func(*pflag.FlagSet) runFunc { return tryOp },
}

var opTrials = map[string]report.Trial{
	builder.AsyncIO.Name: {Built: kaio.Built, Run: tryEngine(aio.EngineKernelAIO),
		Remedy: "Raise fs.aio-max-nr, or allow io_setup in the seccomp profile. Until then another engine does the work."},
	builder.IOUring.Name: {Built: uring.Built, Run: tryEngine(aio.EngineUring),
		Remedy: "Allow io_uring in the seccomp profile, and in kernel.io_uring_disabled. Until then another engine does the work."},
	builder.CUDA.Name: {Built: cuda.Built, Run: diagnosing(tryCUDA),
		Remedy: "Check that `nvidia-smi` lists a GPU. A container needs `--gpus all`."},
	builder.GDS.Name: {Built: cufile.Built, Run: diagnosing(tryCuFile),
		Remedy: "Look for the cause with `gdscheck -p`. Without gds, files still reach the GPU, staged."},
}

// diagnosing adds the likeliest cause to a trial that failed for want of one of NVIDIA's libraries.
func diagnosing(run func(context.Context, *report.Answer) error) func(context.Context, *report.Answer) error {
	return func(ctx context.Context, a *report.Answer) error {
		err := run(ctx, a)
		switch {
		case errors.Is(err, cuda.ErrNoDriver):
			a.Lacks = machine.Driver
		case errors.Is(err, cufile.ErrNotFound):
			a.Lacks = machine.CuFile
		case errors.Is(err, cufile.ErrNotLoadable):
			a.Remedy = "Reinstall that library, or add the folder of what it lacks to LD_LIBRARY_PATH."
		}
		return err
	}
}

func tryOp(ctx context.Context, env *environment, args []string) error {
	trial, known := opTrials[strings.Join(args, " ")]
	switch {
	case len(args) == 1 && args[0] == report.AskDriver:
		trial = report.Trial{Built: true, Run: describeDriver(env.stdout)}
	case len(args) == 1 && args[0] == report.AskSettings:
		trial = report.Trial{Built: true, Run: askCuFileSettings(env.stdout)}
	case len(args) == 2 && args[0] == report.AskRead:
		trial = report.Trial{Built: true, Run: tryRead(args[1]), Remedy: "Check the file system, and look in `dmesg` for errors of its disk."}
	case !known:
		return usageErrorf("name one op")
	}
	return trial.Serve(ctx, env.stdout)
}
