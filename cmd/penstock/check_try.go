package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/csrc/kaio"
	"github.com/penstock-go/penstock/csrc/uring"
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

// An opTrial is a real, verified use of one op.
type opTrial struct {
	built  bool
	run    func(context.Context, *report.Answer) error // fills in what it learns
	remedy string                                      // for an error that brings none of its own
}

var opTrials = map[string]opTrial{
	builder.AsyncIO.Name: {kaio.Built, tryEngine(aio.EngineKernelAIO),
		"Raise fs.aio-max-nr, or allow io_setup in the seccomp profile. Until then the thread engine does the work."},
	builder.IOUring.Name: {uring.Built, tryEngine(aio.EngineUring),
		"Set kernel.io_uring_disabled to 0, and allow io_uring in the seccomp profile. Until then another engine does the work."},
	builder.CUDA.Name: {cuda.Built, tryCUDA,
		"Check that `nvidia-smi` lists a GPU. A container needs `--gpus all`."},
	builder.GDS.Name: {cufile.Built, tryCuFile,
		"Make cuda usable first, then look for the cause with `gdscheck -p`. Without gds, files still reach the GPU, staged."},
}

func tryOp(ctx context.Context, env *environment, args []string) error {
	trial, known := opTrials[strings.Join(args, " ")]
	switch {
	case len(args) == 1 && args[0] == report.AskDriver:
		trial = opTrial{true, describeDriver(env.stdout), ""}
	case len(args) == 1 && args[0] == report.AskSettings:
		trial = opTrial{true, askCuFileSettings, ""}
	case len(args) == 2 && args[0] == report.AskRead:
		trial = opTrial{true, tryRead(args[1]), "Check the file system, and look in `dmesg` for errors of its disk."}
	case !known:
		return usageErrorf("name one op")
	}
	answer := report.Answer{Built: trial.built}
	if trial.built {
		if err := answer.Send(env.stdout); err != nil {
			return err
		}
		// If the parent is killed, nobody else will end a library that spins.
		defer time.AfterFunc(2*report.Deadline, func() { os.Exit(int(exitFailure)) }).Stop()
		err := trial.run(ctx, &answer)
		if answer.Usable = err == nil; !answer.Usable {
			answer.Explain(err, trial.remedy)
			answer.Transfer = nil
		}
	}
	answer.Done = true
	return answer.Send(env.stdout)
}
