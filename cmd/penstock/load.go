package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

var loadCommand = command{
	name:    "load",
	summary: "Load models or plain files into GPU or host memory, and print bytes, speed and route",
	usage:   "PATH|ADDRESS... [--device N|host] [--mode auto|direct|cufile|staged] [--config FILE] [--raw | --model] [--shard-dim N] [--verify auto|all|none] [--variant NAME] [--fill-cache] [--sha256] [--json]",
	example: "penstock load models/llama --device 0 --sha256\npenstock load --model llama-Q4_K_M.gguf\npenstock load s3://bucket/models/llama\nmpirun -n 8 penstock load models/llama --shard-dim 0",
	setup: func(fs *pflag.FlagSet) runFunc {
		var opts loadOptions
		opts.memory.declare(fs)
		fs.BoolVar(&opts.raw, "raw", false, "load safetensors files and indexes as plain bytes, like any other file")
		fs.BoolVar(&opts.asModel, "model", false, "load every input as tensors, by its content: GGUF, or safetensors under any name")
		opts.input.declareForReading(fs)
		fs.Var(&opts.shardDim, "shard-dim", "load only this rank's part of each tensor along dimension `N`, under torchrun, "+
			"Slurm or Open MPI. Where it does not divide, the first ranks get one more; a tensor without it is loaded whole. Implies --model")
		fs.Var(&opts.verify, "verify", "auto compares every byte that has a checksum, all also refuses a model without checksums, and none compares nothing")
		fs.BoolVar(&opts.hash, "sha256", false, "print the SHA-256 of each tensor or plain file as it lies in memory")
		fs.BoolVar(&opts.json, "json", false, "print the report as JSON")
		return opts.run
	},
}

type loadOptions struct {
	memory                   memoryFlags
	input                    inputFlags
	raw, asModel, hash, json bool
	shardDim                 dimFlag
	verify                   verifyFlag
	shard                    *shard // nil without --shard-dim
}

// filesAtOnce keeps small files from waiting on each other, and a long list from using up descriptors.
const filesAtOnce = 8

func (o *loadOptions) run(ctx context.Context, env *environment, names []string) (err error) {
	if len(names) == 0 {
		return usageErrorf("name at least one file to load")
	}
	if o.raw && (o.asModel || o.input.variant != "") {
		return usageErrorf("--model and --variant are for tensors, and do not go with --raw")
	}
	if o.raw && o.shardDim.given {
		return usageErrorf("--shard-dim divides tensors, and does not go with --raw")
	}
	if err := o.memory.validate(); err != nil {
		return err
	}
	if o.shardDim.given {
		if o.shard, err = findShard(o.shardDim.dim, &o.memory, true); err != nil {
			return err
		}
	}
	files, total, err := o.examineFiles(ctx, env, names)
	defer func() { err = errors.Join(err, closeSources(files)) }()
	if err != nil {
		return err
	}
	mem, err := o.memory.open(env)
	if err != nil && o.shard != nil && !o.memory.device.given {
		return fmt.Errorf("rank %d takes GPU %d unless --device names another: %w", o.shard.Rank, o.memory.device.ordinal, err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, freeFiles(files), mem.Close()) }()
	if err := mem.checkRoom(total); err != nil {
		return err
	}
	if err := eachFile(ctx, files, func(_ context.Context, f *loadedFile) error { return f.allocate(mem) }); err != nil {
		return err
	}

	var progress meter
	erase := progress.show(env.stderr, total)
	elapsed, err := measure.Time(func() error {
		return eachFile(ctx, files, func(ctx context.Context, f *loadedFile) error { return f.load(ctx, mem, &progress) })
	})
	erase()
	if err == nil && o.hash {
		err = eachFile(ctx, files, func(ctx context.Context, f *loadedFile) error { return f.hash(ctx) })
	}
	if err != nil {
		return err
	}

	report := loadReport{Schema: 1, Device: mem.id(), speed: speedOf(total, elapsed), Files: files, Shard: o.shard, Tensors: tensorsOf(files)}
	if o.json {
		return report.writeJSON(ctx, env.stdout)
	}
	return report.writeText(env.stdout, mem)
}

// eachFile stops at the first error, and returns when all the work that it started has ended.
func eachFile(ctx context.Context, files []*loadedFile, do func(context.Context, *loadedFile) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for _, f := range files {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, f)
		})
	}
	return group.Wait()
}

func (f *loadedFile) allocate(mem memory) (err error) {
	if f.model != nil {
		return nil // loading it allocates
	}
	if f.buffer, err = mem.AllocBuffer(f.Bytes); err != nil {
		return fmt.Errorf("make room for %s: %w", f.Path, err)
	}
	return nil
}

func (f *loadedFile) load(ctx context.Context, mem memory, progress *meter) (err error) {
	start := time.Now()
	if f.model != nil {
		f.Bytes, f.Route, err = f.model.load(ctx, mem, f.input, progress)
		f.speed = speedOf(f.Bytes, time.Since(start))
		if err == nil {
			f.Unverified = &f.model.weights.Unverified
		}
		return err
	}
	file, err := f.input.openOn(ctx, mem.Target)
	if err != nil {
		return err
	}
	if f.Route, err = mem.readAndClose(ctx, file, f.buffer.Data, progress); err != nil {
		return err
	}
	if f.input.fsys != nil { // which has pinned it
		err = f.verifyRemote(ctx)
	}
	if f.speed = speedOf(f.Bytes, time.Since(start)); f.input.fsys != nil {
		return err
	}
	// Otherwise part of a download that is still going would pass for the whole.
	size, err := loadableSize(f.Path)
	if err == nil && size != f.Bytes {
		err = fmt.Errorf("%s went from %d to %d bytes while it was being loaded", f.Path, f.Bytes, size)
	}
	return err
}

// verifyRemote compares plain bytes with the hash that their server states, as a load of tensors does.
func (f *loadedFile) verifyRemote(ctx context.Context) error {
	files, err := storage.In(ctx, f.input.fsys)
	if err != nil || f.skipsChecks {
		return err
	}
	stated, checked := files.Digest(f.input.name)
	if !stated.Stated() || checked {
		return f.input.explain(files.Confirm([]string{f.input.name}, true))
	}
	sum := stated.New(f.Bytes)
	if err := feed(ctx, sum, f.buffer.Data); err != nil {
		return err
	}
	return f.input.explain(stated.Compare(sum.Sum(nil)))
}

func (f *loadedFile) hash(ctx context.Context) (err error) {
	if f.model != nil {
		err = f.model.hash(ctx)
	} else {
		f.SHA256, err = sha256Of(ctx, f.buffer.Data)
	}
	if err != nil {
		return fmt.Errorf("hash %s: %w", f.Path, err)
	}
	return nil
}

func sha256Of(ctx context.Context, data target.Data) (string, error) {
	sum := sha256.New()
	err := feed(ctx, sum, data)
	return hex.EncodeToString(sum.Sum(nil)), err
}

func feed(ctx context.Context, sum io.Writer, data target.Data) error {
	return data.Scan(ctx, nil, func(part []byte, _ int64) error {
		_, err := sum.Write(part)
		return err
	})
}

func closeSources(files []*loadedFile) (err error) {
	for _, f := range files {
		if f.model != nil && f.model.source != nil {
			err = errors.Join(err, f.model.source.Close())
		}
	}
	return err
}

func freeFiles(files []*loadedFile) (err error) {
	for _, f := range files {
		err = errors.Join(err, f.buffer.Free())
		if f.model != nil && f.model.weights != nil {
			err = errors.Join(err, f.model.weights.Free())
		}
	}
	return err
}
