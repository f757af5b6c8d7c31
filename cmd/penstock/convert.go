package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tool/model"
)

const (
	defaultShardBytes = 4 << 30
	defaultPatience   = 30 * time.Minute
)

var convertCommand = command{
	name:    "convert",
	summary: "Write a model or checkpoint, or some of its tensors, as safetensors with checksums",
	usage: "PATH|ADDRESS DESTINATION [--include PATTERN]... [--exclude PATTERN]... [--strip-prefix TEXT] [--dtype F32|F16|BF16] " +
		"[--max-shard-size SIZE | --shard-dim N [--timeout TIME]] [--device N|host] " +
		"[--mode auto|direct|cufile|staged] [--config FILE] [--variant NAME] [--fill-cache] [--json]",
	example: "penstock convert runs/llama/step-00001000 models/llama --include 'model.*' --strip-prefix model. --dtype BF16\n" +
		"penstock convert model-F16.gguf model.safetensors\n" +
		"mpirun -n 8 penstock convert models/llama pieces --shard-dim 0",
	setup: func(fs *pflag.FlagSet) runFunc {
		opts := convertOptions{flags: fs}
		declareExport(fs, &opts.export)
		fs.Var(&opts.shardBytes, "max-shard-size", "for a folder, the most tensor data in one file (default: 4G)")
		fs.Var(&opts.shardDim, "shard-dim", "under torchrun, Slurm or MPI, write this rank's part of each tensor along dimension `N` into one checkpoint")
		fs.DurationVar(&opts.patience, "timeout", defaultPatience, "with --shard-dim, the `time` to wait for the other ranks to come, and again for them to finish")
		opts.memory.declareOnHost(fs)
		opts.input.declareForReading(fs)
		fs.BoolVar(&opts.json, "json", false, "print the report as JSON")
		return opts.run
	},
}

type convertOptions struct {
	flags      *pflag.FlagSet
	memory     memoryFlags
	input      inputFlags
	export     model.Export
	shardBytes sizeFlag
	shardDim   dimFlag
	patience   time.Duration
	json       bool
}

// A convertReport is what convert prints. Its JSON fields are a promise to scripts.
type convertReport struct {
	Schema int    `json:"schema"`
	Path   string `json:"path"`
	Device string `json:"device"`
	speed
	Tensors int      `json:"tensors"`
	Shard   *shard   `json:"shard,omitempty"`
	Copied  []string `json:"copied,omitempty"`
}

var modelFileName = regexp.MustCompile(`(?i)\.(gguf|sft|pth?|bin|ckpt|safetensors(\.[^./]+)?\.index(\.[^./]+)?\.json)$`)

func (o *convertOptions) validate(args []string) error {
	if len(args) < 2 || args[1] == "" {
		return usageErrorf("name a model or a checkpoint, and the file or folder to write")
	}
	sized, toFile := o.flags.Changed("max-shard-size"), save.IsFileName(args[1])
	switch {
	case !slices.Contains([]string{"", "s3"}, storage.SchemeOf(args[1])):
		return usageErrorf("the destination has to be a local path or an s3:// address, and %s is neither", shown(args[1]))
	case !toFile && modelFileName.MatchString(args[1]):
		return usageErrorf("%s would be a folder with the name of a file. Name a folder, or a file that ends in .safetensors", args[1])
	case toFile && (sized || o.shardDim.given):
		return usageErrorf("--max-shard-size and --shard-dim write a folder, and %s is the name of one file", args[1])
	case sized && o.shardDim.given:
		return usageErrorf("with --shard-dim each rank writes one file, so it does not go with --max-shard-size")
	case sized && o.shardBytes <= 0 || o.patience <= 0:
		return usageErrorf("--max-shard-size and --timeout have to be more than 0")
	case o.flags.Changed("timeout") && !o.shardDim.given:
		return usageErrorf("--timeout goes with --shard-dim")
	case !toFile:
		o.shardBytes = cmp.Or(o.shardBytes, defaultShardBytes)
	}
	return errors.Join(refuseArguments(args[2:]), o.memory.validate())
}

func (o *convertOptions) run(ctx context.Context, env *environment, args []string) (err error) {
	if err := o.validate(args); err != nil {
		return err
	}
	r := convertReport{Schema: 1, Path: args[1]}
	if o.shardDim.given {
		if r.Shard, err = findShard(o.shardDim.dim, &o.memory, o.memory.wantsGPU()); err != nil {
			return err
		}
	}
	in, err := o.input.open(ctx, env, args[0])
	if err != nil {
		return err
	}
	in.filter = o.export.Wants
	src, contents, err := env.openModel(ctx, in)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	c := model.Conversion{Source: src, From: contents, Export: o.export, To: args[1]}
	if c.Tensors, err = o.export.Choose(contents.Tensors); err != nil {
		return fmt.Errorf("%s: %w", shown(args[0]), err)
	}
	for _, p := range o.export.Exclude {
		if !p.Matches(contents.Tensors) {
			env.remark("warning", fmt.Sprintf("--exclude %q matches no tensor that would have been written", p.Text))
		}
	}
	if contents.TypedMetadata != nil {
		env.remark("note", "GGUF's metadata is left out, and the tensors keep GGUF's names")
	}
	if err := c.CheckDestination(args[0]); err != nil {
		return err
	}
	var companions model.Companions
	if contents.Format != weights.GGUF && !save.IsFileName(c.To) && r.Shard == nil && len(contents.Files) > 0 {
		if companions, err = model.ReadCompanions(ctx, in.fsys, contents.Files[0]); err != nil {
			return in.explain(err)
		}
		companions.SetDType(o.export.DType)
	}
	mem, err := o.memory.openOnHost(env)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mem.Close()) }()
	c.Through = mem.Target
	if err := o.convert(ctx, env, c, &r); err != nil {
		return err
	}
	if len(companions) > 0 {
		var differing []string
		if r.Copied, differing, err = companions.Write(ctx, c.To); err != nil {
			return err
		}
		for _, name := range differing {
			text := fmt.Sprintf("%s has a different %s, which stays", shown(c.To), name)
			if name == "config.json" && o.export.DType != "" {
				text += ". If it names another dtype, transformers will convert the weights to that"
			}
			env.remark("warning", text)
		}
	}
	r.Device = mem.id()
	if o.json {
		return writeJSON(env.stdout, r)
	}
	return writeText(env.stdout, r.text())
}

func (o *convertOptions) convert(ctx context.Context, env *environment, c model.Conversion, r *convertReport) error {
	var written []safetensors.Info
	total := bytesOf(c.Tensors)
	if r.Shard != nil {
		total /= int64(r.Shard.WorldSize)
	}
	elapsed, err := whileShowing(env, total, func(onProgress func(done, total int64)) (err error) {
		c.OnProgress = onProgress
		if s := r.Shard; s != nil {
			written, err = c.Together(ctx, model.Team{Dim: s.Dim, Rank: s.Rank, World: s.WorldSize, Patience: o.patience})
		} else {
			written, err = c.Alone(ctx, int64(o.shardBytes))
		}
		return err
	})
	var bytes int64
	for _, t := range written {
		bytes += t.Size()
	}
	r.speed, r.Tensors = speedOf(bytes, elapsed), len(written)
	return err
}

func (r *convertReport) text() string {
	what := english.Plural(r.Tensors, "tensor", "")
	if s := r.Shard; s != nil {
		what = fmt.Sprintf("the part of rank %d of %d, %s,", s.Rank, s.WorldSize, english.Plural(r.Tensors, "piece", ""))
	}
	text := fmt.Sprintf("Wrote %s to %s, with checksums: %s\n", what, printable(r.Path), r.speed)
	if len(r.Copied) > 0 {
		text += fmt.Sprintf("Copied %s\n", printable(english.WordSeries(r.Copied, "and")))
	}
	return text
}
