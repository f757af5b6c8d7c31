package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

var selftestCommand = command{
	name:    "selftest",
	summary: "Write a file and read it back, on the GPU if there is one, and verify every byte",
	usage:   "[--dir FOLDER] [--device N|host] [--mode auto|direct|cufile|staged] [--config FILE] [--thorough [--size SIZE] [--json]]",
	example: "penstock selftest --dir /mnt/nvme\npenstock selftest --thorough --dir /mnt/nvme --json",
	setup: func(fs *pflag.FlagSet) runFunc {
		opts := selftestOptions{flags: fs}
		fs.StringVar(&opts.dir, "dir", "", "the `folder` for the test file (default: the temporary folder)")
		opts.memory.declare(fs)
		fs.BoolVar(&opts.thorough, "thorough", false, "try every kind of transfer on every route and GPU, and compare their speeds")
		fs.Var(&opts.size, "size", "with --thorough, the `size` of the largest transfers (default: 512M shared among the GPUs, at least 128M)")
		fs.BoolVar(&opts.json, "json", false, "with --thorough, print JSON")
		return opts.run
	},
}

type selftestOptions struct {
	dir            string
	memory         memoryFlags
	thorough, json bool
	size           sizeFlag
	flags          *pflag.FlagSet
}

// selftestBytes spans many chunks, and ends in the middle of a disk block.
const selftestBytes = 64<<20 + 4099

func (o *selftestOptions) run(ctx context.Context, env *environment, args []string) (err error) {
	if err := errors.Join(refuseArguments(args), o.memory.validate()); err != nil {
		return err
	}
	if o.thorough {
		return o.runThorough(ctx, env)
	}
	if o.json || o.flags.Changed("size") {
		return usageErrorf("--json and --size go with --thorough")
	}
	scratch, err := os.CreateTemp(o.dir, "penstock-selftest-*")
	if err != nil {
		return fmt.Errorf("make the test file: %w. Choose another folder with --dir", err)
	}
	defer func() { err = errors.Join(err, scratch.Close(), os.Remove(scratch.Name())) }()
	mem, err := o.memory.open(env)
	if err != nil {
		return fmt.Errorf("self-test failed: %w", err)
	}

	// A new seed keeps what an earlier run left in memory from passing.
	test := selftest{mem: mem, file: scratch, pattern: measure.Pattern(rand.Uint64())}
	lines, err := test.run(ctx)
	if err = errors.Join(err, mem.Close()); err != nil {
		return fmt.Errorf("self-test failed on %s: %w", mem, err)
	}
	return writeText(env.stdout, fmt.Sprintf("%sSelf-test passed on %s: every byte verified.\n", lines, mem))
}

type selftest struct {
	mem interface { // a memory
		AllocBuffer(n int64) (target.Buffer, error)
		load(ctx context.Context, name string, into target.Data, progress *meter) (route, error)
		store(ctx context.Context, name string, from target.Data) (route, error)
	}
	file    *os.File
	pattern measure.Pattern
}

func (t selftest) run(ctx context.Context) (lines string, err error) {
	buf, err := t.mem.AllocBuffer(selftestBytes)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, buf.Free()) }()
	if err := buf.Fill(ctx, nil, t.pattern.Fill); err != nil {
		return "", err
	}
	wrote, err := timeTransfer("write", func() (route, error) { return t.mem.store(ctx, t.file.Name(), buf.Data) })
	if err != nil {
		return "", err
	}

	if err := buf.Fill(ctx, nil, func(part []byte, _ int64) { clear(part) }); err != nil {
		return "", err
	}
	read, err := timeTransfer("read", func() (route, error) { return t.mem.load(ctx, t.file.Name(), buf.Data, new(meter)) })
	if err != nil {
		return "", err
	}

	// The file is checked last, so that the check does not warm the page cache for the read.
	if err := t.verifyFile(ctx); err != nil {
		return "", fmt.Errorf("the file that was written: %w", err)
	}
	if err := buf.Scan(ctx, nil, func(part []byte, off int64) error { return t.pattern.Verify(ctx, part, off) }); err != nil {
		return "", fmt.Errorf("the bytes that were read: %w", err)
	}
	return wrote + read, nil
}

// verifyFile reads without Penstock, so that a fault in writing cannot be undone by the same fault in reading.
func (t selftest) verifyFile(ctx context.Context) error {
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != selftestBytes {
		return fmt.Errorf("it has %d bytes and should have %d", info.Size(), selftestBytes)
	}
	scratch := make([]byte, selftestBytes)
	if _, err := t.file.ReadAt(scratch, 0); err != nil {
		return err
	}
	return t.pattern.Verify(ctx, scratch, 0)
}

func timeTransfer(verb string, move func() (route, error)) (line string, err error) {
	start := time.Now()
	taken, err := move()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s: %s\n  route   %s\n", verb, speedOf(selftestBytes, time.Since(start)), printable(taken.String())), nil
}
