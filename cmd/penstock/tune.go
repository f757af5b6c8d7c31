package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/tool/bench"
	"github.com/penstock-go/penstock/internal/tool/tune"
)

const tuneLogName = "tune.log"

var tuneCommand = command{
	name:    "tune",
	summary: "Find the fastest settings for a disk, and print them as DeepSpeed's \"aio\" block",
	usage:   "--dir FOLDER... [--device N|host] [flags]",
	example: "penstock tune --dir /mnt/nvme --device 0 > aio.json\npenstock load model.bin --config aio.json",
	setup: func(fs *pflag.FlagSet) runFunc {
		o := tuneOptions{fs: fs, folders: listFlag{fs: fs}, ioSize: 400 << 20}
		fs.Var(&o.folders, "dir", "one or more `folders`, all at work at once; on a GPU each, if any")
		fs.Var(&o.ioSize, "size", "the bytes in a trial, for each folder; unless given, less on a slow disk")
		o.memory.declare(fs)
		fs.BoolVar(&o.noRead, "no-read", false, "tune for writes only")
		fs.BoolVar(&o.noWrite, "no-write", false, "tune for reads only")
		fs.StringVar(&o.sweep, "sweep-config", "", "a JSON `file` with a list of values for each setting to try")
		fs.Var(&o.loops, "loops", "times that a trial repeats each transfer (default 1)")
		fs.StringVar(&o.logDir, "log-dir", "", "a `folder` in which to keep all that is printed, as "+tuneLogName)
		fs.Bool("flush-page-cache", false, "changes nothing: the test file always leaves the page cache before a read")
		fs.BoolVar(&o.verbose, "verbose", false, "list the value of every flag before the trials")
		fs.DurationVar(&o.time, "time", 45*time.Second, "the time to spend at most")
		fs.BoolVar(&o.json, "json", false, "print the measurements too, beside the block")
		return o.run
	},
}

type tuneOptions struct {
	fs                             *pflag.FlagSet
	folders                        listFlag
	ioSize                         sizeFlag
	loops                          countFlag
	sweep, logDir                  string
	time                           time.Duration
	memory                         measuredFlags
	noRead, noWrite, json, verbose bool
}

func (o *tuneOptions) resolve(args []string) (opts tune.Options, err error) {
	folders, err := o.folders.with(args)
	switch {
	case err != nil:
		return opts, err
	case len(folders) == 0:
		return opts, usageErrorf("name a folder on the disk with --dir")
	case o.noRead && o.noWrite:
		return opts, usageErrorf("--no-read and --no-write together leave nothing to measure")
	case o.time <= 0:
		return opts, usageErrorf("--time is %s, and must be positive", o.time)
	}
	opts = tune.Options{
		Setup: bench.Setup{Bytes: int64(o.ioSize), HostRoom: hostmem.Room(os.DirFS("/"))},
		Read:  !o.noRead, Write: !o.noWrite, Time: o.time, Loops: int(o.loops), MayShrink: !o.fs.Changed("size"),
	}
	if opts.Setup.GPU, opts.Setup.Mode, err = o.memory.resolve(false); err != nil {
		return opts, err
	}
	for i, folder := range folders {
		opts.Setup.Targets = append(opts.Setup.Targets, bench.Target{Folder: folder, Device: o.memory.device.ordinal + i})
	}
	if !o.fs.Changed("sweep-config") {
		return opts, nil
	}
	data, err := readSettings(o.sweep)
	if err != nil {
		return opts, fmt.Errorf("--sweep-config: %w", err)
	}
	if opts.Sweep, err = tune.ParseSweep(data); err != nil {
		return opts, fmt.Errorf("%s: %w", o.sweep, err)
	}
	return opts, nil
}

func (o *tuneOptions) run(ctx context.Context, env *environment, args []string) (failure error) {
	opts, err := o.resolve(args)
	if err != nil {
		return err
	}
	if o.logDir != "" {
		log, err := createTuneLog(o.logDir)
		if err != nil {
			return fmt.Errorf("--log-dir: %w", err)
		}
		defer func() { failure = errors.Join(failure, log.Close()) }()
		env = &environment{stdout: io.MultiWriter(env.stdout, log), stderr: io.MultiWriter(env.stderr, log)}
	}
	if o.verbose {
		o.fs.VisitAll(func(f *pflag.Flag) { fmt.Fprintf(env.stderr, "--%s=%s\n", f.Name, printable(f.Value.String())) })
	}
	fmt.Fprintf(env.stderr, "Tuning for up to %s.\n", o.time)
	opts.Progress = func(step tune.Step) { fmt.Fprintln(env.stderr, describeStep(step)) }
	result, err := tune.Run(ctx, opts)
	if err != nil {
		return err
	}
	fmt.Fprint(env.stderr, describeOutcome(result, opts.Sweep == nil))
	report := tuneReport{AIO: blockFor(result.Winner.InForce, opts.Setup)}
	if o.json {
		report.tuneDetails = newTuneDetails(result, opts.Setup)
	}
	return writeJSON(env.stdout, report)
}

// createTuneLog appends, so that the log of an earlier run is not lost.
func createTuneLog(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, tuneLogName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}
