package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/qualify"
)

// The default --size is shared among the GPUs, so that eight take little longer than one.
const (
	thoroughBytes    = 512 << 20
	minThoroughBytes = 128 << 20
)

type thoroughReport struct {
	Version string `json:"version"`
	Passed  bool   `json:"passed"`
	qualify.Report
}

func (o *selftestOptions) runThorough(ctx context.Context, env *environment) error {
	opts, err := o.qualification(env)
	if err != nil {
		return err
	}
	status := newStatusLine(env.stderr)
	opts.Progress = status.show
	report, err := qualify.Run(ctx, opts)
	status.show("")
	if err != nil {
		return err
	}
	verified, failed := report.Count(qualify.Verified), report.Count(qualify.Failed)
	var verdict error
	text := printableLines(report.Text())
	switch {
	case failed > 0:
		verdict = fmt.Errorf("self-test failed: %d of %d transfers", failed, failed+verified)
	case verified == 0:
		verdict = errors.New("self-test failed: no route that was asked for is available")
	default:
		text += fmt.Sprintf("Self-test passed: every byte of %d transfers verified.\n", verified)
	}
	if o.json {
		return errors.Join(writeJSON(env.stdout, thoroughReport{versionLine(), verdict == nil, report}), verdict)
	}
	return errors.Join(writeText(env.stdout, text), verdict)
}

// qualification tries all that --device and --mode do not rule out.
func (o *selftestOptions) qualification(env *environment) (opts qualify.Options, err error) {
	if o.flags.Changed("size") && (o.size <= 0 || o.size%qualify.MinBytes != 0) {
		return opts, usageErrorf("--size %s is not a positive multiple of 1M", &o.size)
	}
	block, err := o.memory.config.read(env)
	if err != nil {
		return opts, err
	}
	opts = qualify.Options{Dir: cmp.Or(o.dir, os.TempDir()), IO: aio.Config(block.IO)}
	opts.Modes = []gds.Mode{gds.ModeAuto, gds.ModeDirect, gds.ModeCuFile, gds.ModeStaged}
	device, oneMode := o.memory.device, o.flags.Changed("mode")
	if oneMode {
		opts.Modes = []gds.Mode{o.memory.mode}
	}
	if device.host || !device.given && !oneMode {
		opts.Engines = []aio.Engine{aio.EngineUring, aio.EngineKernelAIO, aio.EngineThreads}
		if opts.IO.Engine != aio.EngineAuto {
			opts.Engines = []aio.Engine{opts.IO.Engine}
		}
	}
	if !device.host {
		opts.GPUs, err = chosenGPUs(device)
	}
	if meansNoGPU(err) && len(opts.Engines) > 0 {
		fmt.Fprintf(env.stderr, "penstock: no GPU, so using host memory (%s)\n", printableLines(err.Error()))
	} else if err != nil {
		return opts, fmt.Errorf("self-test failed: %w", err)
	}
	shared := thoroughBytes / int64(max(len(opts.GPUs), 1)) &^ (qualify.MinBytes - 1)
	opts.Bytes = cmp.Or(int64(o.size), max(shared, minThoroughBytes))
	return opts, nil
}

func chosenGPUs(device deviceFlag) (ordinals []int, err error) {
	driver, err := cuda.Load()
	if err != nil {
		return nil, err
	}
	count, err := driver.DeviceCount()
	for ordinal := range count {
		if !device.given || ordinal == device.ordinal {
			ordinals = append(ordinals, ordinal)
		}
	}
	if err == nil && len(ordinals) == 0 {
		err = fmt.Errorf("there is no device %d: this process sees %d, numbered from 0", device.ordinal, count)
	}
	return ordinals, err
}
